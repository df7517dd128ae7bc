"""Tests and intervals on losses, each a pure function of arrays."""

import math
from functools import lru_cache

import numpy as np
from scipy import special

from outsample.data_contracts.arrays import Bools, Floats, Ints

SIGNIFICANT = 0.05
FEWEST_BLOCKS = 5
RESAMPLES = 2_000
# Differences this small beside the losses are rounding noise.
ROUNDING = 1e-9


def diebold_mariano(a: Floats, b: Floats, overlap: int) -> tuple[Floats, Floats, list[str]]:
    """Test pairs of models for equal loss, with the Harvey–Leybourne–Newbold correction.

    `a` and `b` are pair × period. For each pair it gives the statistic, which is positive where `b`
    is better, the two-sided p-value, and a reason where there is no test.
    """
    differences = a - b
    overlap = max(overlap, 1)
    pairs, n = differences.shape
    statistic = np.full(pairs, np.nan)
    if n <= max(overlap, 2):
        reason = f"too few test periods: {n}, and errors overlap over {overlap}"
        return statistic, statistic, [reason] * pairs
    mean = differences.mean(axis=1)
    centred = differences - mean[:, None]
    spread = np.einsum("ij,ij->i", centred, centred) / n
    variance = spread.copy()
    for lag in range(1, overlap):
        variance += 2 * np.einsum("ij,ij->i", centred[:, lag:], centred[:, :-lag]) / n
    flat = np.sqrt(spread) <= ROUNDING * (a + b).mean(axis=1)
    usable = ~flat & (variance > ROUNDING * spread)
    correction = math.sqrt((n + 1 - 2 * overlap + overlap * (overlap - 1) / n) / n)
    statistic[usable] = correction * mean[usable] / np.sqrt(variance[usable] / n)
    reasons = np.select(
        [usable, flat],
        ["", "the losses are identical, or differ by a constant"],
        "the variance estimate is not positive",
    )
    return statistic, 2 * special.stdtr(n - 1, -np.abs(statistic)), reasons.tolist()


def holm(p: Floats) -> Floats:
    """Adjust p-values by Holm's method. A NaN stays NaN, and is not counted."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted


def ranks(errors: Floats) -> Ints:
    """Rank errors from 1 for the lowest. Equal errors share a rank."""
    return np.searchsorted(np.sort(errors), errors * (1 - ROUNDING)) + 1


def beats_baselines(errors: Floats, baseline: Bools) -> Bools:
    return errors < (errors[baseline].min() if baseline.any() else 0) * (1 - ROUNDING)


def against_baselines(losses: Floats, errors: Floats, baseline: Bools, overlap: int) -> Floats:
    """Return each model's Holm-adjusted p-value for being better than every baseline.

    Before adjustment it is the largest Diebold–Mariano p-value against any baseline, or 1 if the
    model does not beat them all. Baselines get NaN. `losses` has a row per model and a column per
    test period or group. `errors` has each model's overall error, and `baseline` marks the
    baselines.
    """
    p = np.where(baseline | (not baseline.any()), np.nan, 0)
    for rival in np.flatnonzero(baseline):
        statistic, p_rival, _ = diebold_mariano(losses, losses[[rival]], overlap)
        p = np.maximum(p, np.where(statistic > 0, 1, p_rival))
    p[~beats_baselines(errors, baseline) & ~baseline] = 1
    return holm(p)


def block_length(periods: int, overlap: int) -> int:
    """Choose the bootstrap's block length: the cube root of `periods`, but at least `overlap`."""
    return max(overlap, math.ceil(np.cbrt(periods) - 1e-9))


def optimism_interval(
    honest: Floats, random: Floats, block: int, power: float = 0.5
) -> tuple[float, float, str]:
    """Return a bootstrap 95% interval for optimism, 1 − score(random) / score(honest).

    The result is (low, high, ""), or two NaNs and the reason why there is no interval. `honest` and
    `random` hold the summed loss of each period or group under the two schemes. A score is the mean
    loss raised to `power`. Both arrays are resampled together, in blocks of length `block`.

    With k blocks, the margin on the log of the score ratio is its standard deviation times √(k / (k
    − 1)) times Student's t with k − 1 degrees of freedom. A plain percentile interval would be too
    narrow on short series.
    """
    n = len(honest)
    block = max(block, 1)
    blocks = n // block
    if blocks < FEWEST_BLOCKS:
        reason = f"an interval needs {FEWEST_BLOCKS} blocks, and there are {blocks} of {block}"
        return math.nan, math.nan, reason
    both = np.stack([honest, random])
    if blocks > RESAMPLES:
        # With this many blocks the bootstrap has converged to the delta method.
        whole = _blocks(both, block).sum(axis=2)
        shares = whole[1] / whole[1].mean() - whole[0] / whole[0].mean()
        spread = power * shares.std() / math.sqrt(n / block)
    else:
        sums = _resampled_sums(both, block)
        if not sums.all():
            return math.nan, math.nan, "too few periods or groups have any error"
        spread = (power * np.log(sums[1] / sums[0])).std(ddof=1)
    ratio = power * math.log(random.sum() / honest.sum())
    margin = special.stdtrit(blocks - 1, 0.975) * spread * math.sqrt(blocks / (blocks - 1))
    return 1 - math.exp(min(ratio + margin, 700)), 1 - math.exp(ratio - margin), ""


def confidence_set(losses: Floats, block: int) -> Floats:
    """Give each model's p-value for the model confidence set (Hansen, Lunde and Nason 2011).

    `losses` is model × period. All p-values are NaN if the periods make fewer than `FEWEST_BLOCKS`
    bootstrap blocks of length `block`.
    """
    models, n = losses.shape
    block = max(block, 1)
    if n // block < FEWEST_BLOCKS or not models:
        return np.full(models, np.nan)
    # Models whose losses differ by a constant cannot be tested. Only the best of them is; an
    # equal one shares its p-value, and a worse one is certainly out.
    means, kept, twin = losses.mean(axis=1), list[int](), np.zeros(models, dtype=np.int64)
    for model in np.argsort(means, kind="stable"):
        same = np.ptp(losses[kept] - losses[model], axis=1) <= ROUNDING * means[model]
        twin[model] = same.argmax() if same.any() else len(kept)
        kept += [] if same.any() else [int(model)]
    p = _eliminate(losses[kept] / means.max(), block) if len(kept) > 1 else np.ones(1)
    return np.where(means - means[kept][twin] > ROUNDING * means, 0.0, p[twin])


def _eliminate(losses: Floats, block: int) -> Floats:
    """Return model confidence set p-values, by eliminating the worst model one at a time.

    This uses the range statistic of Hansen, Lunde and Nason (2011, section 3.1.2). With their
    maximum statistic, one erratic model would hide the differences among the others.
    """
    means, n = losses.mean(axis=1), losses.shape[1]
    centred = losses - means[:, None]
    if n // block > RESAMPLES:
        # With this many blocks the resampled means have converged to a normal distribution.
        root = np.transpose(np.linalg.qr(_blocks(centred, block).sum(axis=2).T, mode="r"))
        draws = np.random.default_rng(0).standard_normal((root.shape[1], RESAMPLES))
        errors = root @ draws / (n * math.sqrt(block))
    else:
        errors = _resampled_sums(centred, block) / n
    spreads = np.array([np.sqrt(((errors - model) ** 2).mean(axis=1)) for model in errors])
    spreads = spreads.clip(np.finfo(float).eps)
    excess, left, dropped = (means[:, None] - means) / spreads, list(range(len(means))), []
    while len(left) > 1:
        worst = excess[np.ix_(left, left)].max(axis=1)
        dropped.append((left.pop(int(worst.argmax())), worst.max()))
    # Backwards, so that each resample's range only has to take in one more model.
    ranges, shares = np.zeros(RESAMPLES), []
    for model, statistic in reversed(dropped):
        gaps = np.abs(errors[left] - errors[model]) / spreads[left, model, None]
        ranges = np.maximum(ranges, gaps.max(axis=0))
        shares.append((ranges >= statistic * (1 - ROUNDING)).mean())
        left.append(model)
    p = np.ones(len(means))
    p[[model for model, _ in dropped]] = np.maximum.accumulate(shares[::-1])
    return p


def _blocks(values: Floats, block: int) -> Floats:
    """Return every run of `block` consecutive periods, wrapping round from the end to the start.

    `values` is series × period, and the result is series × first period × position in the block.
    """
    wrapped = np.hstack([values, values[:, : block - 1]])
    return np.lib.stride_tricks.sliding_window_view(wrapped, block, 1)


def _resampled_sums(values: Floats, block: int) -> Floats:
    """Return the sum of each row of `values` in each resample of a circular block bootstrap.

    The result is row × resample. One block is cut short, so that a resample is as long as a row.
    """
    count, rest = divmod(values.shape[1], block)
    starts, blocks = _block_starts(values.shape[1], count + 1), _blocks(values, block)
    whole, short = blocks.sum(axis=2), blocks[:, :, :rest].sum(axis=2)
    return np.array([sums.take(starts[1:]).sum(axis=0) for sums in whole]) + short[:, starts[0]]


@lru_cache(maxsize=2)
def _block_starts(periods: int, blocks: int) -> Ints:
    return np.random.default_rng(0).integers(periods, size=(RESAMPLES, blocks)).T.copy()


def testable(n, overlap):
    return n >= max(3, 2 * overlap)


def equal_loss_test(a, b, overlap):
    return diebold_mariano(a, b, max(overlap, 1))
