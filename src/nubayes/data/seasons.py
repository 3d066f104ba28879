"""Reads a season's events and good runs, and checks them against each other and other seasons."""

import itertools
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nubayes.arrays import Floats, Mask
from nubayes.data.layout import SeasonFiles
from nubayes.data.release import Season
from nubayes.data.rows import read_rows, refuse_rows
from nubayes.errors import InputError

#: Of a season's events outside its good runs, or of its livetime without events. Real seasons
#: reach 0.2%.
_MAX_MISMATCH = 0.02
_NO_CHANCE = 1e-13  # A stretch of livetime that is less likely to be empty has lost its events.
_MAX_OVERLAP = 1e-3  # Of a season's livetime, which another's good runs may share.
_SPLIT_REACH = 15.0  # Degrees. Two real split muons lie 1.5 and 9.9 apart, an unrelated pair 48.
_EVENTS_COMPARED = 100
_EVENT_HEADER = ("MJD", "log10", "AngErr", "RA", "Dec", "Azimuth", "Zenith")


def read_season(files: SeasonFiles) -> tuple[Season, list[str]]:
    """Return a season with each muon listed once, and sentences on what was left out."""
    events = _read_events(files.events)
    season = Season(files.name, files.response, events, _read_runs(files.uptime))
    mjd = events[:, 0]
    # Each step keeps some of the rows' numbers, in order of time and then of direction.
    listed = _in_order(events)
    unique = listed[np.append(True, np.diff(events[listed], axis=0).any(axis=1))]
    live = unique[_in_good_runs(season, mjd[unique], files)]
    _refuse_empty_stretches(season, mjd[live], files)
    events[live], is_second_half = _with_split_muons_merged(events[live])
    merged = live[~is_second_half]
    removed = -np.diff([len(rows) for rows in (listed, unique, live, merged)])
    sentences = (
        "{} repeated events of {} count once.",
        "{} events of {} lie outside its good runs, and are not used.",
        "{} muons that {} lists twice, at one time and close together, count once.",
    )
    counted = zip(sentences, removed, strict=True)
    notes = [sentence.format(count, files.name) for sentence, count in counted if count]
    return replace(season, events=events[np.sort(merged)]), notes


def _in_order(events: Floats) -> NDArray[np.intp]:
    """Return the rows' numbers by time. The few that tie go by direction, which is slow to sort."""
    mjd, _, _, ra, dec = events.T
    order = np.argsort(mjd, kind="stable")
    is_repeat = np.diff(mjd[order]) == 0
    ties = np.append(is_repeat, False) | np.append(False, is_repeat)
    rows = order[ties]
    order[ties] = rows[np.lexsort((dec[rows], ra[rows], mjd[rows]))]
    return order


def refuse_copies(seasons: Iterable[Season]) -> None:
    """Raise InputError if two seasons share their good runs or their events."""
    remedy = "One may be a copy of the other. Remove its files, or leave it out with --seasons."
    for one, other in itertools.combinations(seasons, 2):
        pair = f"Seasons {one.name} and {other.name}"
        days = np.diff(one.livetime_before(other.uptime)).sum()
        if days > _MAX_OVERLAP * min(one.livetime_days, other.livetime_days):
            raise InputError(f"{pair} share {days:.1f} days of good runs. {remedy}")
        first, second = (season.events[:_EVENTS_COMPARED, 1:] for season in (one, other))
        if np.array_equal(first, second):
            raise InputError(f"{pair} begin with the same events, at other times. {remedy}")


def _read_events(path: Path) -> Floats:
    # IceTracks-DR2 starts each row with run, event and subevent. Azimuth and zenith come last.
    events = read_rows(path, (7, 10), _EVENT_HEADER)[:, -7:-2]
    _, log_energy, error, ra, dec = events.T
    refuse_rows(np.abs(dec) > 90, path, "the declination is past 90 degrees")
    refuse_rows(error <= 0, path, "the angular error is not positive")
    refuse_rows(log_energy > 14, path, "the energy is not log10(E/GeV)")
    if len(ra) > 100 and np.abs(ra).max() < 6.3:  # So many would not all lie below 2 pi degrees.
        raise InputError(f"{path}: right ascensions end at {ra.max():.2f}. Give them in degrees.")
    return events


def _read_runs(path: Path) -> Floats:
    """Return the good runs in order, with those that touch or overlap joined."""
    runs = read_rows(path, (2,))
    refuse_rows(runs[:, 1] < runs[:, 0], path, "the run stops before it starts")
    runs = runs[np.argsort(runs[:, 0])]
    reach = np.maximum.accumulate(runs[:, 1])
    new = np.append(True, runs[1:, 0] > reach[:-1])
    merged = np.column_stack([runs[new, 0], reach[np.append(new[1:], True)]])
    if not np.diff(merged).sum() > 0:
        raise InputError(f"{path} has no livetime: every run stops when it starts.")
    return merged


def _in_good_runs(season: Season, mjd: Floats, files: SeasonFiles) -> Mask:
    """Return which events lie in good runs, and refuse a season in which many do not."""
    inside = season.is_live(mjd)
    if (outside := mjd[~inside]).size > _MAX_MISMATCH * len(mjd):
        raise InputError(
            f"{files.uptime} has no good run for {len(outside):,} of the {len(mjd):,} events in "
            f"{files.events}, from MJD {outside.min():.2f} to {outside.max():.2f}. It may be cut "
            "off, or of another season: fetch it again."
        )
    return inside


def _refuse_empty_stretches(season: Season, mjd: Floats, files: SeasonFiles) -> None:
    """Refuse a season whose good runs lack their events, which are at the ascending `mjd`."""
    passed = season.livetime_before(mjd)
    ends = np.concatenate([[0], passed, [season.livetime_days]])
    shares = np.diff(ends) / season.livetime_days
    empty = shares[(1 - shares) ** len(passed) < _NO_CHANCE].sum()
    if empty > _MAX_MISMATCH:
        start, stop = season.date_after(ends[shares.argmax() :][:2])
        raise InputError(
            f"{files.events} has no events in {empty:.0%} of the livetime in {files.uptime}, as "
            f"from MJD {start:.2f} to {stop:.2f}. It may be cut off: fetch it again."
        )


def _with_split_muons_merged(events: Floats) -> tuple[Floats, Mask]:
    """Make one event of two that have the same time and nearly the same direction.

    IceCube's reconstruction can split a muon that crosses the dust layer (arXiv:2110.02974). As in
    arXiv:2210.03088, the directions are averaged and the energies added. The larger error is kept.
    `events` are in order of time. Return them with each pair in its first row, and the second rows.
    """
    mjd, is_second = events[:, 0], np.zeros(len(events), bool)
    if (mjd.round(4) == mjd).all():  # Times that were rounded so far tie by chance.
        return events, is_second
    pairs = np.flatnonzero(np.diff(mjd) == 0) + np.array([[0], [1]])
    _, log_energy, error, ra, dec = np.moveaxis(events[pairs], 2, 0)
    # The mean of the two unit vectors, whose length is the cosine of half their separation.
    across = np.mean(np.cos(np.radians(dec)) * np.exp(1j * np.radians(ra)), axis=0)
    up = np.mean(np.sin(np.radians(dec)), axis=0)
    split = np.hypot(np.abs(across), up) > np.cos(np.radians(_SPLIT_REACH / 2))
    direction = np.degrees([np.angle(across) % (2 * np.pi), np.arctan2(up, np.abs(across))])
    energy = np.sum(10**log_energy, axis=0)
    # Rounded, so that every processor gives the release the same digest.
    joined = np.column_stack([np.log10(energy), error.max(axis=0), *direction]).round(6)
    merged = events.copy()
    merged[pairs[0, split], 1:], is_second[pairs[1, split]] = joined[split], True
    return merged, is_second
