"""What a record says was known, against reading its rows one by one."""

import numpy as np
import pytest

from outsample.data_contracts import vintages as pairs
from outsample.data_contracts.vintages import END_OF_TIME, Vintages

SERIES, PERIODS = 5, 12


def rows_of(seed):
    """(series, period, released, value), sorted. Some have gaps, late releases or revisions."""
    random, rows = np.random.default_rng(seed), []
    gaps, late, revised = (0.3 * bool(seed & bit) for bit in (1, 2, 4))
    for series in (0, 1, 3):
        for period in range(random.integers(4), PERIODS - random.integers(4)):
            released = period + 1 + 3 * (random.random() < late)
            for again in range((random.random() >= gaps) * (1 + 2 * (random.random() < revised))):
                rows.append((series, period, released + 2 * again, random.integers(4) / 2))
    return rows


@pytest.mark.parametrize("slots", [0, pairs.SLOTS_PER_PAIR])
@pytest.mark.parametrize("seed", range(24))
def test_every_lookup_equals_a_plain_loop(seed, slots, monkeypatch):
    monkeypatch.setattr(pairs, "SLOTS_PER_PAIR", slots)
    rows = rows_of(seed)
    record = Vintages(*map(np.array, zip(*rows, strict=True)))
    series, origin = np.indices((SERIES, PERIODS + 10)).reshape(2, -1) - [[0], [2]]
    value, early, latest, mean, change = expected = [[] for _ in range(5)]
    for name, now in zip(series, origin, strict=True):
        own = [row[1:] for row in rows if row[0] == name]
        known = {period: v for period, released, v in own if released <= now}
        first = {period: v for period, _, v in reversed(own)}
        value.append(known.get(now - 2, np.nan))
        early.append((first | known).get(now - 2, np.nan))
        latest.append(max(known, default=-END_OF_TIME))
        window = [known[period] for period in range(now - 4, now) if period in known]
        mean.append(np.mean(window) if window else np.nan)
        moves = [abs(first[period] - first[period - 2]) for period in known if period - 2 in known]
        change.append(np.mean(moves) if len(moves) >= 2 and any(moves) else np.nan)
    found = [
        record.at(series, origin - 2, origin),
        record.at(series, origin - 2, origin, early=True),
        record.latest(series, origin),
        record.mean(series, origin - 1, 4, origin),
        record.mean_change(series, origin, lag=2, least=2),
    ]
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)
