"""The linear probabilistic hybrid automaton."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.errors import InputError, not_found
from hybrid_model_learning.model.guards import Guard, parse_guard, regions

UNKNOWN = "unknown"
LIMITS = {"regimes": 128, "states": 16, "outputs": 32, "inputs": 256}

# Each regime's arrays, with their axes: n states, p outputs and q inputs.
REGIME_ARRAYS = {
    "A": "nn",
    "B": "nq",
    "b": "n",
    "Q": "nn",
    "C": "pn",
    "D": "pq",
    "d": "p",
    "R": "pp",
    "initial_probability": "",
    "initial_mean": "n",
    "initial_covariance": "nn",
}
COVARIANCES = ("Q", "R", "initial_covariance")


@dataclass(frozen=True, eq=False)
class Automaton:
    """At sample k, in regime m:

        m[k] ~ transitions[region(x[k-1], u[k])][m[k-1], :]
        x[k] = A[m] x[k-1] + B[m] u[k] + b[m] + w      w ~ N(0, Q[m])
        y[k] = C[m] x[k]   + D[m] u[k] + d[m] + v      v has scale R[m]

    A sequence starts with m[0] ~ initial_probability and x[-1] ~ N(initial_mean[m[0]],
    initial_covariance[m[0]]). Every array's first axis is the regime. Make one with `automaton`.
    """

    A: Floats
    B: Floats
    b: Floats
    Q: Floats
    C: Floats
    D: Floats
    d: Floats
    R: Floats
    initial_probability: Floats
    initial_mean: Floats
    initial_covariance: Floats
    transitions: Floats  # (regions, from, to)
    guards: tuple[Guard, ...]
    regime_modes: tuple[str, ...]  # the mode that each regime belongs to
    states: tuple[str, ...]
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    tail_dof: float = math.inf  # Student's degrees of freedom; infinite for Gaussian noise
    sample_weight: float = 1.0  # below 1 where neighbouring samples share their noise

    @property
    def regimes(self) -> int:
        return len(self.regime_modes)

    @property
    def modes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.regime_modes))

    @property
    def mode_of_regime(self) -> Ints:
        modes = self.modes
        return np.array([modes.index(mode) for mode in self.regime_modes])

    def by_mode(self, per_regime: Floats) -> Floats:
        """Sums the last axis, which runs over regimes, into modes."""
        if len(self.modes) == self.regimes:
            return per_regime
        # No product: BLAS's threads would spin on after it, on the cores that ours need.
        sums = np.zeros((*per_regime.shape[:-1], len(self.modes)))
        for regime, mode in enumerate(self.mode_of_regime.tolist()):
            sums[..., mode] += per_regime[..., regime]
        return sums

    def locate(self, signal: str) -> tuple[int, int]:
        """A guarded signal's group (0 states, 1 outputs, 2 inputs) and its place there."""
        groups = (self.states, self.outputs, self.inputs)
        for group, names in enumerate(groups):
            if signal in names:
                return group, names.index(signal)
        raise not_found("signal for a guard named", signal, sum(groups, ()))

    def select(self, regimes: Sequence[int] | Ints) -> "Automaton":
        """Reorders, drops or repeats regimes. Copies share the probability of entering them."""
        chosen = np.asarray(regimes)
        share = 1 / np.bincount(chosen)[chosen]
        arrays: dict[str, Any] = {name: getattr(self, name)[chosen] for name in REGIME_ARRAYS}
        arrays["initial_probability"] = normalised(arrays["initial_probability"] * share)
        return replace(
            self,
            **arrays,
            transitions=normalised(self.transitions[:, chosen][:, :, chosen] * share),
            regime_modes=tuple(self.regime_modes[regime] for regime in chosen),
        )

    def with_guards(self, guards: Sequence[Guard]) -> "Automaton":
        """Other guards, with this model's mean transitions in each of their regions."""
        mean = self.transitions.mean(axis=0)
        transitions = np.tile(mean, (len(regions(guards)), 1, 1))
        return replace(self, guards=tuple(guards), transitions=transitions)


def automaton(
    *,
    guards: Sequence[Guard | str] = (),
    regime_modes: Sequence[str] | None = None,
    states: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    inputs: Sequence[str] | None = None,
    transitions: ArrayLike | None = None,
    tail_dof: float = math.inf,
    sample_weight: float = 1.0,
    **arrays: ArrayLike,
) -> Automaton:
    """Builds a model from the arrays named in `Automaton`, and checks it.

    R is required. An array without the regime axis is shared by all regimes. Those left out are
    zero, but for a uniform initial probability and a unit initial covariance.
    """
    for name in arrays.keys() - REGIME_ARRAYS.keys():
        raise not_found("model array", name, REGIME_ARRAYS)
    given = {name: _numbers(name, value) for name, value in arrays.items()}
    if "R" not in given:
        raise InputError("the model needs R, the scale of its output noise")
    switching = None if transitions is None else _numbers("transitions", transitions)
    names = {"m": regime_modes, "n": states, "p": outputs, "q": inputs}
    size = _sizes(given, switching, names)
    parsed = tuple(parse_guard(g) if isinstance(g, str) else g for g in guards)
    count = size["m"]
    given.setdefault("initial_probability", np.full(count, 1 / count))
    given.setdefault("initial_covariance", np.eye(size["n"]))
    shaped: dict[str, Any] = {
        name: _spread(name, given.get(name), (count, *(size[axis] for axis in axes)))
        for name, axes in REGIME_ARRAYS.items()
    }
    if switching is None:
        switching = sticky_transitions(count)

    def named(axis: str, prefix: str) -> tuple[str, ...]:
        return tuple(names[axis] or (f"{prefix}{k + 1}" for k in range(size[axis])))

    model = Automaton(
        **shaped,
        transitions=_spread("transitions", switching, (len(regions(parsed)), count, count)),
        guards=parsed,
        regime_modes=named("m", "mode_"),
        states=named("n", "x"),
        outputs=named("p", "y"),
        inputs=named("q", "u"),
        tail_dof=float(tail_dof),
        sample_weight=float(sample_weight),
    )
    _check_values(model)
    return model


def normalised(weights: Floats) -> Floats:
    """Rows that sum to one; a row of zeros becomes uniform."""
    weights = np.where(weights.sum(axis=-1, keepdims=True) > 0, weights, 1.0)
    return weights / weights.sum(axis=-1, keepdims=True)


def sticky_transitions(regimes: int, stay: float = 0.95) -> Floats:
    leave = (1 - stay) / max(regimes - 1, 1)
    return normalised(np.where(np.eye(regimes, dtype=bool), stay, leave))


def _numbers(name: str, value: ArrayLike) -> Floats:
    try:
        array = np.array(value, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must be a rectangular array of numbers") from None
    if not np.isfinite(array).all():
        raise InputError(f"{name} has an entry that is not finite")
    return array


def _sizes(
    given: dict[str, Floats], transitions: Floats | None, names: dict[str, Sequence[str] | None]
) -> dict[str, int]:
    size = {axis: len(value) for axis, value in names.items() if value is not None}
    if transitions is not None and transitions.ndim:
        size.setdefault("m", transitions.shape[-1])
    for name, array in given.items():
        for axis, length in zip(("m" + REGIME_ARRAYS[name])[::-1], array.shape[::-1], strict=False):
            size.setdefault(axis, length)
    size = {"m": 1, "n": 0, "p": 1, "q": 0} | size
    check_sizes(regimes=size["m"], states=size["n"], outputs=size["p"], inputs=size["q"])
    return size


def check_sizes(**sizes: int) -> None:
    for what, size in sizes.items():
        least = int(what in ("regimes", "outputs"))
        if not least <= size <= LIMITS[what]:
            raise InputError(f"a model has {least} to {LIMITS[what]} {what}, not {size}")


def _spread(name: str, array: Floats | None, shape: tuple[int, ...]) -> Floats:
    if array is None or (array.size == 0 and 0 in shape):
        return np.zeros(shape)
    if array.shape not in (shape, shape[1:]):
        raise InputError(f"{name} has shape {array.shape}; expected {shape} or {shape[1:]}")
    return np.broadcast_to(array, shape).copy()


def _check_values(model: Automaton) -> None:
    for name in ("transitions", "initial_probability"):
        rows = getattr(model, name)
        if ((rows < 0) | (rows > 2)).any() or not np.allclose(rows.sum(axis=-1), 1, atol=1e-4):
            raise InputError(f"{name} must be probabilities, with each row summing to 1")
    for name in COVARIANCES:
        for regime, covariance in enumerate(getattr(model, name)):
            if covariance.size and not _is_covariance(covariance, definite=name == "R"):
                raise InputError(f"{name} of regime {regime + 1} must be symmetric and positive")
    signals = model.states + model.outputs + model.inputs
    for signal in signals:
        if signals.count(signal) > 1:
            raise InputError(f"{signal!r} names more than one state, output or input")
    for guard in model.guards:
        model.locate(guard.signal)
    if not model.tail_dof >= 1:
        raise InputError("tail_dof must be 1 or more")
    if not 0 < model.sample_weight <= 1 or (model.states and model.sample_weight != 1):
        raise InputError("sample_weight must lie in (0, 1], and be 1 in a model with states")


def _is_covariance(matrix: Floats, *, definite: bool) -> bool:
    scale = np.sqrt(np.abs(np.diag(matrix)))
    scale[scale == 0] = 1
    bound = np.outer(scale, scale)
    if (np.abs(matrix) / 2 > bound).any():
        return False
    unit = matrix / bound
    least = np.linalg.eigvalsh(unit)[0]
    return np.allclose(unit, unit.T, atol=1e-6) and least > (0 if definite else -1e-9)
