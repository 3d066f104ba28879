format: 1
00_start: {}
stacking_2_method: {trials: 1000}
stacking_3_counting: {simulations: 100}
stacking_4_1_simulation: {observations: 100}
stacking_4_2_detection:
  signal_trials: 300
  tail_trials: 1000
  plain_trials: 400
  quadpack_trials: 0
  resolutions: [0.5]
stacking_5_beyond:
  redshifts: [0.02, 0.05, 0.1, 0.3]
  resolutions: [0.5]
  depth_trials: [40]
  scatters: [0.5, 1.0]
  signal_trials: 300
  tail_trials: 1000
  posterior_draws: 400
  calibrations: 20
  calibration_draws: 200
your_catalogue: {trials: 300}
your_sensitivity: {precision: 0.15, differential: false}
your_transients: {trials: 300}
flavor_2_fluxes: {}
flavor_3_scattering: {}
flavor_4_tau_decay: {taus: 200000}
flavor_5_deposit: {}
flavor_6_analysis: {draws: 1500}
flavor_7_results: {}
flavor_physical: {simulated_events: 30000}
flavor_ratio: {samples: 4}
your_events: {}
