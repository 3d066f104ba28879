"""Tabulated spectra as users write them."""

import numpy as np
import pytest

from nubayes.errors import InputError
from nubayes.stacking import read_spectrum

ENERGY = np.array([1e3, 1e4, 1e5])


@pytest.mark.parametrize(
    ("heading", "power"),
    [
        *((f"flux{unit}", 0) for unit in ["", " [1/(GeV cm2 s)]", " (TeV^-1)", " [a.u.]"]),
        *((heading, 0) for heading in ["flux (per GeV)", "dN/dE (ph/cm2/sec/GeV)"]),
        *((heading, 1) for heading in ["flux [cm-2 s-1]", "E dN/dE"]),
        *(
            (f"flux [{unit}]", 2)
            for unit in ["GeV cm-2 s-1", "erg/cm^2/s", "W/m2", "TeV/(m2 s sr)"]
        ),
        *((heading, 2) for heading in ["E^2 dN/dE", "E² flux [GeV]", "nuFnu", "e2dnde"]),
        ("FLUX [GEV CM-2 S-1]", 2),
        ("flux (GeV cm$^{-2}$ s$^{-1}$)", 2),
    ],
)
def test_the_unit_or_name_tells_the_power_of_the_energy(heading, power):
    notes = []
    points = read_spectrum({"energy": ENERGY, heading: ENERGY ** (power - 2.5)}, notes)
    np.testing.assert_allclose(points, np.c_[ENERGY, ENERGY**-2.5])
    assert [f"E^{power} dN/dE" in note for note in notes] == ([True] if power else [])


def test_columns_padded_with_tabs(tmp_path):
    text = "Energy [TeV] \t\t\t flux [1/(GeV cm2 s)]\n1 \t  1e-12 \t\n10 \t  1e-14 \t\n"
    (tmp_path / "s.txt").write_text(text)
    assert read_spectrum(tmp_path / "s.txt") == ((1e3, 1e-12), (1e4, 1e-14))


def test_zeros_at_the_ends_and_blanks_are_left_out_with_a_note():
    notes = []
    points = read_spectrum({"energy": [0, 10, 20, 30, 40], "flux": [0, 4, None, 2, 0]}, notes)
    assert points == ((10, 4), (30, 2))
    assert "left out: 3" in notes[0]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"flux": [1, 0, 1]}, "row 2.*between positive fluxes"),
        ({"flux": [-8, -9, -10]}, "row 1.*negative"),
        ({"flux": [1, 0, 0]}, "two or more energies"),
        ({"flux (log10)": [3, 2, 1]}, "logarithmic"),
        ({"flux [GeV/cm2/s/flavour]": [3, 2, 1]}, "not understood"),
        ({"E2 dN/dE [1/(GeV cm2 s)]": [3, 2, 1]}, "does not fit its name"),
        ({"flux": [3, 2, 1], "energy": [1, 1, 2]}, "each once"),
    ],
)
def test_refusals_name_the_cause(columns, message):
    with pytest.raises(InputError, match=message):
        read_spectrum({"energy": ENERGY} | columns)
