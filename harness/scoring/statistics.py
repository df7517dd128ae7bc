"""Tests and intervals on losses, each a pure function of arrays.

Losses are finite and never negative, and have a column per unit. `overlap` describes the units. At
0 they are independent and in no order: series, groups or rows. At k ≥ 1 they are consecutive
forecast origins, of which k in a row have overlapping errors. Origins may be serially correlated
even at k = 1.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft, special

from outsample.data_contracts.arrays import Bools, Floats, Ints

SIGNIFICANT = 0.05
RESAMPLES = 2_000
# Differences this small beside the losses are rounding noise.
ROUNDING = 1e-9
FEWEST_RATIO_TERMS = 4
"""With fewer terms in the variance estimate, the test of a ratio would reject too often."""
TRIMMED_SHARE = 0.2


def testable(units: int, overlap: int) -> bool:
    """Tell whether there are enough observations for a significance test.

    `units` is their number, and must be at least three and at least twice `overlap`. `overlap` is
    the number of consecutive origins whose errors overlap, or 0 for independent series, groups or
    rows.
    """
    return units >= _fewest_units(overlap)


def equal_loss_test(a: Floats, b: Floats, overlap: int) -> tuple[Floats, Floats, list[str]]:
    """Test pairs of models for equal expected loss.

    `a` and `b` are pair × unit, and either may have one row that serves every pair. For each pair
    the result has the t statistic, which is positive where `b` is better, the two-sided p-value,
    and a reason. The reason is empty unless there are too few units or the losses are identical,
    and then both numbers are NaN.

    On origins, the variance is the equal-weighted cosine estimate, and the statistic is that of the
    losses' difference or of their ratio, whichever is larger. On independent units, this is the
    paired t test. A constant difference has no variance, and gets a sign test's p-value.

    A unit is one observation: an origin, series, group or row. `overlap` is the number of
    consecutive origins whose errors overlap, or 0 for independent series, groups or rows.
    """
    differences = np.subtract(a, b, dtype=float)
    pairs, n = differences.shape
    differences /= _scale(a.mean(axis=1), b.mean(axis=1))[:, None]
    identical = np.maximum(differences.max(axis=1), -differences.min(axis=1)) <= ROUNDING
    otherwise = "" if testable(n, overlap) else _too_few(n, overlap)
    reasons = np.where(identical, "the losses are identical", otherwise).tolist()
    if not testable(n, overlap):
        return np.full(pairs, np.nan), np.full(pairs, np.nan), reasons
    t = _t_statistic(differences.mean(axis=1), _standard_error(differences, overlap), n, overlap)
    if _tests_ratios(n, overlap):
        first, second = _RelativeLosses.of(a, overlap), _RelativeLosses.of(b, overlap)
        t = _with_ratio(t, first, second)
    t[identical] = np.nan
    return t, 2 * special.stdtr(_degrees_of_freedom(n, overlap), -np.abs(t)), reasons


def diebold_mariano(a: Floats, b: Floats, overlap: int) -> tuple[Floats, Floats, list[str]]:
    """Test pairs of models for equal loss, with the Harvey–Leybourne–Newbold correction.

    `a` and `b` are pair × unit. For each pair it gives the statistic, which is positive where `b`
    is better, the two-sided p-value, and a reason where there is no test. It rejects too often on
    few or serially correlated origins, so it serves to reproduce published figures. Verdicts use
    `equal_loss_test`.

    A unit is one observation, such as a test period. `overlap` is the number of consecutive units
    whose errors overlap, and 0 counts as 1.
    """
    differences, overlap = a - b, max(overlap, 1)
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

    Before adjustment it is the largest p-value of `equal_loss_test` against any baseline, or 1 if
    the model does not beat them all. Baselines get NaN. `losses` is model × unit, `errors` has each
    model's overall error, and `baseline` marks the baselines.

    A unit is one observation: an origin, series, group or row. `overlap` is the number of
    consecutive origins whose errors overlap, or 0 for independent series, groups or rows.
    """
    p = np.where(baseline | (not baseline.any()), np.nan, 0)
    for rival in np.flatnonzero(baseline):
        statistic, p_rival, _ = equal_loss_test(losses, losses[[rival]], overlap)
        p = np.maximum(p, np.where(statistic > 0, 1, p_rival))
    p[~beats_baselines(errors, baseline) & ~baseline] = 1
    return holm(p)


def optimism_interval(
    honest: Floats, random: Floats, overlap: int, power: float = 0.5
) -> tuple[float, float, str]:
    """Return a 95% interval for optimism, 1 − score(random) / score(honest).

    The result is (low, high, ""), or two NaNs and the reason why there is no interval. `honest` and
    `random` hold the summed loss of each unit under the two schemes. A score is the mean loss
    raised to `power`.

    The margin on the log of the loss ratio comes from the delta method, with the variance estimate
    of `equal_loss_test`. Where origins overlap, it is wider by up to 2 (overlap − 1) / n, so that
    the slight gain that overlap alone gives a random split seldom puts the interval above zero.

    A unit is one observation: an origin, series, group or row. `overlap` is the number of
    consecutive origins whose errors overlap, or 0 for independent series, groups or rows.
    """
    n = len(honest)
    if not testable(n, overlap):
        return math.nan, math.nan, _too_few(n, overlap)
    if not testable(int(min(np.count_nonzero(honest), np.count_nonzero(random))), overlap):
        return math.nan, math.nan, "too few periods or groups have any error"
    shares = random / random.mean() - honest / honest.mean()
    error = _standard_error(shares[None], overlap)[0]
    margin = special.stdtrit(_degrees_of_freedom(n, overlap), 0.975) * error
    # A random split trains on origins that share their errors with the tested ones. That moves all
    # units alike, so no variance estimate sees it. Akaike's optimism for one parameter fitted to
    # n / overlap independent errors is 2 overlap / n, of which holding a row out removes 2 / n.
    # The gain is never more than the losses differ by, so equal losses get no margin.
    largest_gain = np.abs(honest - random).sum() / min(honest.sum(), random.sum())
    margin += min(2 * max(overlap - 1, 0) / n, largest_gain)
    ratio = math.log(random.sum()) - math.log(honest.sum())
    low, high = 1 - np.exp(np.minimum(power * (ratio + np.array([margin, -margin])), 700))
    return float(low), float(high), ""


def confidence_set(losses: Floats, overlap: int) -> Floats:
    """Give each model's p-value for the model confidence set (Hansen, Lunde and Nason 2011).

    `losses` is model × unit. All p-values are NaN if there are too few units. Otherwise the model
    with the lowest mean loss gets 1. Of two models, the other gets the p-value of
    `equal_loss_test`.

    The worst model is eliminated at each step, by the range statistic of their section 3.1.2: the
    largest t of any pair that is left. With their maximum statistic, one erratic model would hide
    the differences among the others.

    A unit is one observation: an origin, series, group or row. `overlap` is the number of
    consecutive origins whose errors overlap, or 0 for independent series, groups or rows.
    """
    models, n = losses.shape
    if not testable(n, overlap) or not models:
        return np.full(models, np.nan)
    # Sorted, and with fixed signs below, so that the order of the models changes no random draw.
    order = np.argsort(losses.mean(axis=1), kind="stable")
    losses = losses[order]
    degrees, means = _degrees_of_freedom(n, overlap), losses.mean(axis=1)
    # The QR factor has at most a column per model, and keeps the distances between models.
    terms = np.transpose(np.linalg.qr(_variance_terms(losses, overlap).T, mode="r"))
    terms *= np.where(np.diagonal(terms) < 0, -1, 1)
    scales = _scale(means[:, None], means)
    gaps = (means[:, None] - means) / scales
    distances = np.linalg.norm((terms[:, None] - terms) / scales[:, :, None], axis=2)
    t = _t_statistic(gaps, distances / math.sqrt(n * degrees), n, overlap)

    if _tests_ratios(n, overlap):
        each = _RelativeLosses.of(losses, overlap)
        t = _with_ratio(t, _RelativeLosses(*(part[:, None] for part in each)), each)

    left, dropped = list(range(models)), []
    while len(left) > 1:
        worst = t[np.ix_(left, left)].max(axis=1)
        dropped.append((left.pop(int(worst.argmax())), worst.max()))

    # Among equal models, √n × the mean is distributed like each of the variance terms, so turning
    # them all by a random rotation gives an equally likely sample. Unlike a bootstrap, this allows
    # for the noise in the variances. A pair's rotated mean, over the length of its vector, is
    # t / √(t² + degrees).
    rotated = _rotated_means(np.column_stack([math.sqrt(n) * means, terms]), degrees + 1)
    lengths = np.hypot(math.sqrt(n) * gaps, distances)
    lengths[(t == 0) & (distances <= ROUNDING * math.sqrt(degrees))] = np.inf  # Identical losses.
    ranges, steps = np.zeros(RESAMPLES), []
    # Backwards, so that each rotation's range only has to take in one more model.
    for model, statistic in reversed(dropped):
        pairs = np.abs(rotated[left] - rotated[model]) / scales[left, model, None]
        ranges = np.maximum(ranges, (pairs / lengths[left, model, None]).max(axis=0))
        left.append(model)
        share = (ranges >= statistic / math.sqrt(statistic**2 + degrees)).mean()
        # The exact value lies between the p-value of one pair and Bonferroni's bound.
        one_pair = 2 * special.stdtr(degrees, -statistic)
        steps.append(np.clip(share, one_pair, one_pair * math.comb(len(left), 2)))
    p = np.ones(models)
    p[order[[model for model, _ in dropped]]] = np.maximum.accumulate(steps[::-1])
    return p


def _fewest_units(overlap: int) -> int:
    return max(3, 2 * overlap)


def _too_few(units: int, overlap: int) -> str:
    what = "origins" if overlap else "series, groups or rows"
    why = f" where errors overlap over {overlap}" if overlap > 1 else ""
    return f"too few {what}: {units}, and {_fewest_units(overlap)} are needed{why}"


def _degrees_of_freedom(units: int, overlap: int) -> int:
    """Return a t test's degrees of freedom: the number of terms in its variance estimate.

    `units` is the number of observations, which must be `testable`. `overlap` is the number of
    consecutive origins whose errors overlap, or 0 for independent series, groups or rows.
    """
    if not overlap:
        return units - 1
    # A cosine that turns at every origin would miss even the correlation between neighbours.
    slow_enough = max(2, units // max(overlap, 2))
    return min(int(0.4 * units ** (2 / 3) + 2 + ROUNDING), slow_enough)


def _variance_terms(values: Floats, overlap: int) -> Floats:
    """Return terms whose squares estimate the variance of the mean of each row of `values`.

    `values` is row × observation, and the result is row × term. Each term has mean zero and about
    the variance of √n × the row's mean, for n observations.

    If `overlap` is 1 or more, the observations are origins, of which that many in a row have
    overlapping errors. The terms are then the weights of the slowest cosines, which carry the same
    serial correlation as the mean. At 0 the observations are independent, and the terms are n − 1
    orthonormal contrasts, whose squares add up to the sum of squares about the mean.
    """
    n = values.shape[1]
    if overlap:
        count = _degrees_of_freedom(n, overlap)
        frequencies = np.arange(1, count + 1) / (2 * n)
        # Overlap acts like a moving average, which damps the cosines but not the mean. Left damped,
        # they would understate the variance, most of all for the mean loss of a path.
        damping = np.sinc(overlap * frequencies) / np.sinc(frequencies)
        return fft.dct(values, norm="ortho")[:, 1 : count + 1] / damping
    # Householder's reflection that turns the mean into the first coordinate.
    shift = (math.sqrt(n) * values.mean(axis=1) + values[:, 0]) / (math.sqrt(n) + 1)
    return values[:, 1:] - shift[:, None]


def _standard_error(values: Floats, overlap: int) -> Floats:
    """Return the standard error of the mean of each row of `values`, which is row × observation.

    `overlap` is the number of consecutive origins whose errors overlap, or 0 for independent
    series, groups or rows.
    """
    terms = _variance_terms(values, overlap)
    return np.sqrt(np.einsum("ij,ij->i", terms, terms) / terms.shape[1] / values.shape[1])


def _scale(a: Floats, b: Floats) -> Floats:
    """Add two models' mean losses, to give a divisor for their difference that is never zero."""
    return np.maximum(a + b, np.finfo(float).tiny)


def _t_statistic(means: Floats, errors: Floats, units: int, overlap: int) -> Floats:
    """Return t statistics: mean loss differences, `means`, over their standard errors, `errors`.

    Both are relative to the losses' `_scale`. `units` is the number of observations. `overlap` is
    the number of consecutive origins whose errors overlap, or 0 for independent series, groups or
    rows.

    A difference without variance is not a certain one: losses of 0 or 1 often give it on a few
    observations, and so do two flat forecasts of a run of zeros. It gets the t whose p-value is the
    chance that all the observations that do not overlap favour the same model.
    """
    constant = errors * math.sqrt(units) <= ROUNDING
    one_sided = max(0.5 ** (units // max(overlap, 1)), np.finfo(float).eps)
    sign_test = -special.stdtrit(_degrees_of_freedom(units, overlap), one_sided)
    signs = np.where(np.abs(means) > ROUNDING, np.sign(means), 0)
    return np.divide(means, errors, out=signs * sign_test, where=~constant)


class _RelativeLosses(NamedTuple):
    """A summary of each model's losses, for testing the ratio of two models' mean losses."""

    log_mean: Floats
    log_trimmed_mean: Floats
    """The log of the mean without the worst origins, so that no single event decides."""
    terms: Floats
    """The variance terms of `log_mean`, scaled so that their squares add up to its variance."""

    @classmethod
    def of(cls, losses: Floats, overlap: int) -> "_RelativeLosses":
        n, tiny = losses.shape[1], np.finfo(float).tiny
        kept = n - max(math.ceil(TRIMMED_SHARE * n), overlap)
        means = np.maximum(losses.mean(axis=1), tiny)
        trimmed = np.maximum(np.partition(losses, kept, axis=1)[:, :kept].mean(axis=1), tiny)
        terms = _variance_terms(losses / means[:, None], overlap)
        return cls(np.log(means), np.log(trimmed), terms / math.sqrt(n * terms.shape[1]))


def _tests_ratios(units: int, overlap: int) -> bool:
    return overlap > 0 and _degrees_of_freedom(units, overlap) >= FEWEST_RATIO_TERMS


def _with_ratio(t: Floats, a: _RelativeLosses, b: _RelativeLosses) -> Floats:
    """Replace each t statistic of a loss difference with that of the log loss ratio, if larger.

    `a` and `b` summarise the losses of each pair's two models, and `t` is positive where `b` is
    better.

    A model whose errors are large and slow to change has so variable a loss that no difference from
    it is significant, however good the other model is. The ratio has no such ceiling. It is taken
    without the worse model's worst origins, which keeps it from adding to the false alarms.
    """
    gap = np.where(t > 0, a.log_trimmed_mean - b.log_mean, b.log_trimmed_mean - a.log_mean)
    error = np.linalg.norm(a.terms - b.terms, axis=-1)
    ratio_t = np.divide(gap, error, out=np.zeros_like(t), where=error > ROUNDING)
    return np.sign(t) * np.maximum(np.abs(t), ratio_t)


def _rotated_means(vectors: Floats, dimensions: int) -> Floats:
    """Return row × resample: the first coordinate of each row after a seeded random rotation.

    The rows of `vectors` lie in a space of `dimensions`, and their other coordinates are zero.
    """
    random, given = np.random.default_rng(0), vectors.shape[1]
    directions = random.standard_normal((given, RESAMPLES))
    others = random.chisquare(dimensions - given, RESAMPLES) if dimensions > given else 0
    return vectors @ (directions / np.sqrt((directions**2).sum(axis=0) + others))
