import numpy as np
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from hypothesis import given
from hypothesis import strategies as st

from nubayes.data.layout import SeasonFiles
from nubayes.data.seasons import read_season, refuse_copies

RUNS = np.array([[56000.0, 56010], [56020, 56030]])
MJD = 56005.12345678


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    """A reader of 200 background events and some more, which writes times to so many decimals."""
    folder = tmp_path_factory.mktemp("season")

    def read(*more, runs=RUNS, decimals=8, seed=0):
        rng = np.random.default_rng(seed)
        mjd = rng.uniform(*runs[rng.integers(len(runs), size=200)].T)
        rows = np.column_stack([mjd, rng.uniform([2, 0.2, 0, -90], [5, 2, 360, 90], (200, 4))])
        rows = np.pad(np.vstack([rows, *more]), [(0, 0), (0, 2)])
        np.savetxt(folder / "events", rows, [f"%.{decimals}f", *["%.8f"] * 6])
        np.savetxt(folder / "uptime", runs)
        paths = (folder / name for name in ("events", "uptime", "area", "smearing"))
        return read_season(SeasonFiles("IC86_II", "IC86", *paths))

    return read


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from([10, 100, 190])), max_size=12))
def test_repeats_count_once_in_any_order(read, listed):
    rows = [[MJD + day, 3, 1, ra, 0] for day, ra in listed]
    season, _ = read(*rows)
    assert season.events[200:, [0, 3]].round(6).tolist() == [
        [round(MJD + day, 6), ra] for day, ra in dict.fromkeys(listed)
    ]


@given(st.floats(0, 360), st.floats(-90, 90), st.floats(0, 360), st.floats(0.1, 14.9))
def test_a_split_muon_is_merged_anywhere_on_the_sky(read, ra, dec, bearing, apart):
    one = SkyCoord(ra, dec, unit="deg")
    other = one.directional_offset_by(bearing * units.deg, apart * units.deg)
    season, notes = read(
        [MJD, 3, 0.4, ra, dec], [MJD, np.log10(3000), 1.3, other.ra.deg, other.dec.deg]
    )
    (merged,) = season.events[200:]
    assert merged[:3] == pytest.approx([MJD, np.log10(4000), 1.3], abs=1e-6)
    for half in (one, other):
        offset = SkyCoord(*merged[3:], unit="deg").separation(half)
        assert offset.deg == pytest.approx(apart / 2, abs=1e-5)
    assert "1 muons that IC86_II lists twice" in notes[0]


@pytest.mark.parametrize(
    ("other", "decimals"),
    [([MJD, 3, 1, 100, 68], 8), ([MJD + 1e-6, 3, 1, 100, 21], 8), ([MJD + 1e-3, 3, 1, 100, 21], 2)],
    ids=["far apart", "a doublet", "rounded times"],
)
def test_other_pairs_stay_two_events(read, other, decimals):
    season, notes = read([MJD, 3, 1, 100, 20], other, decimals=decimals)
    assert (len(season.events), notes) == (202, [])


def test_a_few_events_outside_good_runs_are_left_out(read):
    season, notes = read(*([mjd, 3, 1, 100, 20] for mjd in (55999, 56010, 56015, 56020, 56031)))
    assert season.events[200:, 0].tolist() == [56010, 56020]
    assert notes == ["3 events of IC86_II lie outside its good runs, and are not used."]


@given(st.integers(0, 1000))
def test_whole_seasons_may_interleave(read, seed):
    seasons = [read(runs=RUNS + 10 * shift, seed=seed + shift)[0] for shift in (0, 1)]
    refuse_copies(seasons)
    assert [len(season.events) for season in seasons] == [200, 200]


@pytest.mark.slow
def test_real_seasons_lose_only_their_split_muons(tracks, decade):
    """IC86_I has two events at one time, 48 degrees apart. IC86_II has two split muons."""
    assert (tracks.n_events, tracks.notes) == (266_277, ())
    assert decade.n_events == 964_516 - 2
    assert decade.notes[0].startswith("2 muons that IC86_II lists twice")
