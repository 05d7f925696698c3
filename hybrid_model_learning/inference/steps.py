"""The small steps that every filter is made of: switch, predict, compare, update."""

import math

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.compiled import step
from hybrid_model_learning.inference.entrywise import Values, exp, log, where_above
from hybrid_model_learning.inference.layout import Parameters
from hybrid_model_learning.inference.small import ONE, Matrix, Size, inner, load, store, zeros

# No likelihood ratio or probability falls below these, so none underflows and locks a mode out.
LEAST_LOG_RATIO = -300.0
LEAST_PROBABILITY = 1e-150
ON_STATE, ON_OUTPUT = 0, 1  # what a guard reads, if not an input
_CERTAIN_SIGMAS = 7.0

# exp(first) × second, so that a small matrix needs no logarithm. NaN unless positive definite.
Determinant = tuple[float, float]


@step
def guarded_signal(
    model: Parameters, signal: int, regime: int, belief: Floats, table: Floats, k: int
) -> tuple[float, float]:
    """Mean and variance of what a guard reads. `belief` is a weight, a mean and a covariance."""
    group, index, n = int(model.guarded[signal, 0]), int(model.guarded[signal, 1]), model.Q.shape[1]
    if group == ON_STATE:
        return belief[1 + index], belief[1 + n + index * n + index]
    if group != ON_OUTPUT:
        return table[k, index], 0.0
    mean = variance = 0.0
    for a in range(n):
        gain = model.observation[regime, a, index]
        mean += gain * belief[1 + a]
        for b in range(n):
            variance += gain * belief[1 + n + a * n + b] * model.observation[regime, b, index]
    for a in range(n, model.observation.shape[1]):
        mean += model.observation[regime, a, index] * table[k - 1, a - n]
    return mean, variance


@step
def region_probabilities(
    model: Parameters, regime: int, belief: Floats, table: Floats, k: int, chances: Floats
) -> None:
    """The chance of each guard region, integrated over the state's Gaussian at k - 1."""
    for region in range(len(chances)):
        chances[region] = 1.0
    for signal in range(len(model.guarded)):
        mean, variance = guarded_signal(model, signal, regime, belief, table, k)
        high, beyond = math.nan, 0.0
        for region in range(len(chances)):
            low = model.limits[region, signal, 0]
            above = beyond if low == high else _exceeds(mean - low, variance)
            high = model.limits[region, signal, 1]
            beyond = _exceeds(mean - high, variance)
            chances[region] *= above - beyond


@step
def _exceeds(margin: float, variance: float) -> float:
    if margin * margin >= _CERTAIN_SIGMAS * _CERTAIN_SIGMAS * variance:
        return 1.0 * (margin > 0)
    return 0.5 * math.erfc(-margin / math.sqrt(2.0 * variance))


@step
def switching_probability(model: Parameters, chances: Floats, source: int, target: int) -> float:
    total = chances[0] * model.transitions[0, source, target]
    region = 1
    while region < len(chances):  # A `for` would be vectorised, at a loss for so few regions.
        total += chances[region] * model.transitions[region, source, target]
        region += 1
    return total


@step
def driven(coefficients: Floats, regime: int, table: Floats, k: int, n: Size, rows: Size) -> Matrix:
    """B u + b, or D u + d."""
    total = zeros(rows, ONE)
    for column in range(coefficients.shape[1] - len(n)):
        total += table[k, column] * load(coefficients, (regime, len(n) + column), rows, ONE)
    return total


@step
def predict(
    model: Parameters, regime: int, mean: Matrix, P: Matrix, drive: Matrix, n: Size
) -> tuple[Matrix, Matrix]:
    A = load(model.dynamics, (regime,), n, n).T
    predicted = A @ P @ A.T + load(model.Q, (regime,), n, n)
    return A @ mean + drive, 0.5 * (predicted + predicted.T)


@step
def invert_measured(S: Floats, y: Floats, size: int) -> float:
    """Sweeps S into the inverse of its measured block, zero elsewhere. Returns log det."""
    return logarithm(_sweep(S, y, size))


@step
def logarithm(determinant: Determinant) -> float:
    return determinant[0] + math.log(determinant[1])


@step
def _sweep(S: Floats, y: Floats, size: int) -> Determinant:
    determinant, log_determinant = 1.0, 0.0
    for c in range(size):
        if math.isnan(y[c]):
            for a in range(size):
                S[a, c] = S[c, a] = 0.0
            continue
        determinant *= S[c, c] if S[c, c] > 0 else math.nan
        if size > 3:  # A longer product could leave the range of a float.
            log_determinant, determinant = log_determinant + math.log(determinant), 1.0
        pivot, S[c, c] = 1.0 / S[c, c], 1.0
        for b in range(size):
            S[c, b] *= pivot
        for a in range(size):
            if a != c:
                factor, S[a, c] = S[a, c], 0.0
                for b in range(size):
                    S[a, b] -= factor * S[c, b]
    return log_determinant, determinant


@step
def measured_part(y: Floats, filled: Floats) -> int:
    """Copies y with zeros for NaN, and counts the measured channels."""
    count = 0
    for c in range(len(filled)):
        absent = math.isnan(y[c])
        filled[c] = 0.0 if absent else y[c]
        count += not absent
    return count


@step
def compare(
    model: Parameters,
    regime: int,
    mean: Matrix,
    P: Matrix,
    unexplained: Matrix,
    y: Floats,
    scratch: Floats,
    n: Size,
    p: Size,
) -> tuple[Matrix, Matrix, Matrix, float, Determinant]:
    """The innovation e against its covariance S: P C', S⁻¹, S⁻¹ e, e' S⁻¹ e and det S."""
    C = load(model.observation, (regime,), n, p).T
    cross = P @ C.T
    store(scratch, (0,), C @ cross + load(model.R, (regime,), p, p))
    determinant = _sweep(scratch, y, len(p))
    precision, error = load(scratch, (0,), p, p), unexplained - C @ mean
    pull = precision @ error
    return cross, precision, pull, inner(error, pull), determinant


@step
def update(
    mean: Matrix, P: Matrix, cross: Matrix, precision: Matrix, pull: Matrix, trust: float
) -> tuple[Matrix, Matrix]:
    return mean + trust * (cross @ pull), P - trust * (cross @ precision @ cross.T)


@step
def tail_weight(distance: Values, channels: Values, tail: float) -> Values:
    """Student's weight for a sample: near one as a rule, and near zero for a spike."""
    return (1.0 + tail * channels) / (1.0 + tail * distance)


@step
def log_kernel(distance: Values, channels: Values, tail: float) -> Values:
    """The part of the log density that depends on the squared Mahalanobis distance."""
    if tail == 0.0:
        return -0.5 * distance
    return -0.5 * (1.0 / tail + channels) * log(1.0 + tail * distance)


@step
def tail_score(distance: Values, channels: Values, tail: float) -> Values:
    """The derivative of `log_kernel` by the degrees of freedom."""
    weight = tail_weight(distance, channels, tail)
    return 0.5 * (tail * weight * distance - log(1.0 + tail * distance))


@step
def fill_log_normalisers(tail: float, by_channels: Floats) -> None:
    for channels in range(len(by_channels)):
        if tail == 0.0:
            by_channels[channels] = -0.5 * channels * math.log(2 * math.pi)
        else:
            ratio = math.lgamma(0.5 * (1 / tail + channels)) - math.lgamma(0.5 / tail)
            by_channels[channels] = ratio - 0.5 * channels * math.log(math.pi / tail)


@step
def relative_likelihood(log_likelihood: Values, best: Values) -> Values:
    ratio = log_likelihood - best
    return exp(where_above(LEAST_LOG_RATIO, ratio, LEAST_LOG_RATIO, ratio))


@step
def multiply_into(log_likelihood: float, product: float, factor: float) -> tuple[float, float]:
    """A likelihood kept as exp(log_likelihood) × product, so that one logarithm serves many."""
    if 1e-50 < product * factor < 1e50:
        return log_likelihood, product * factor
    return log_likelihood + math.log(product) + math.log(factor), 1.0
