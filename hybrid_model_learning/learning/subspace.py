"""Starting models with states, from a subspace fit to each regime's samples.

A regime's state is the part of the recent past that predicts the near future (Larimore's canonical
variates). Each regime finds it in a basis of its own; the samples around switches align the bases.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from hybrid_model_learning.arrays import Bools, Floats, Ints
from hybrid_model_learning.learning.problem import interpolated
from hybrid_model_learning.model.automaton import normalised
from hybrid_model_learning.model.series import Series

_SAMPLES_PER_REGRESSOR = 4
_LEAST_STATE_GAIN = 0.004  # nats a sample
_LEAST_WHOLE_SHARE, _FALLBACK_WEIGHT = 0.05, 0.02
_TIMINGS = {0: 0.7, 1: 0.2, 2: 0.05, -1: 0.05}  # how much earlier a switch came, and its chance
_REWEIGHTINGS, _ERROR_DOF = 8, 3.0
_RIDGE = 1e-7


class Variates(NamedTuple):
    """One regime's canonical variates, strongest first."""

    samples: int
    correlations: Floats
    from_past: Floats  # (past + 1, variates)
    from_future: Floats  # (future + 1, variates)


class Subspace:
    """Row k of `past` holds the signals up to sample k, and of `future` those after it."""

    def __init__(self, data: Series, labels: Ints, regimes: int, horizon: int) -> None:
        count, self.regimes = len(data), regimes
        self.labels, self.next_labels = labels, np.roll(labels, -1)
        self.y = np.column_stack([interpolated(channel) for channel in data.outputs.T])
        self.u = data.table[:, : data.input_count + 1]
        y, u = _windows(self.y, horizon), _windows(data.inputs, horizon)
        ones = np.ones((count, 1))
        self._both = np.hstack([y[:count], u[:count], ones, y[horizon:], u[horizon:], ones])
        self.past, self.future = np.hsplit(self._both, 2)
        self.width = y.shape[1]
        self.continues = np.append(~data.fresh[1:], False)

        whole = np.isfinite(_windows(data.outputs, horizon).sum(axis=1))
        if (whole[:count] & whole[horizon:]).mean() < _LEAST_WHOLE_SHARE:
            whole[:] = True  # Interpolated values will have to do.
        visits = np.cumsum(data.fresh | (np.diff(labels, prepend=-1) != 0))
        spans = _windows(visits[:, None], horizon)
        steady = (spans[:, 0] == spans[:, -1]) & whole
        self.steady_past = steady[:count]
        self.usable = self.continues & whole[:count] & whole[1 : count + 1]
        self.unbroken = self.usable & whole[horizon:]
        both = self.steady_past & steady[horizon:] & self.continues
        self.switches = np.flatnonzero(both & (labels != self.next_labels))
        rows = {m: both & (labels == m) & (self.next_labels == m) for m in range(regimes)}
        least = _SAMPLES_PER_REGRESSOR * self.past.shape[1]
        self.variates = {m: self._variates(own) for m, own in rows.items() if own.sum() >= least}

    @cached_property
    def _pooled(self) -> Variates:
        enough = self.unbroken.sum() >= _SAMPLES_PER_REGRESSOR * self.past.shape[1]
        return self._variates(self.unbroken if enough else self.continues)

    def states(self) -> int:
        """How many variates predict the future better than chance would."""
        fits = list(self.variates.values()) or [self._pooled]
        chance = (np.sqrt(self.past.shape[1]) + np.sqrt(self.width)) ** 2
        gains = sum(-fit.samples / 2 * np.log1p(-(fit.correlations**2)) - chance for fit in fits)
        return max(int(np.sum(gains > _LEAST_STATE_GAIN * sum(fit.samples for fit in fits))), 1)

    def starts(self, n: int) -> list[dict[str, Any]]:
        """Arrays for `automaton`: with one basis for all regimes, and with their own aligned."""
        pooled, everywhere = self._pooled.from_past[:, :n], np.ones(len(self.y), dtype=bool)
        shared = self._arrays([pooled] * self.regimes, [everywhere] * self.regimes)
        return [shared, *self.aligned_starts(n)]

    def aligned_starts(self, n: int) -> list[dict[str, Any]]:
        if not self.variates or self.regimes == 1:
            return []
        everywhere = np.ones(len(self.y), dtype=bool)
        rows = [
            self.steady_past & (self.labels == m) if m in self.variates else everywhere
            for m in range(self.regimes)
        ]
        aligned = (self._aligned(n, shift) for shift in (None, 1, -1))
        return [self._arrays(maps, rows) for maps in aligned]

    def _variates(self, rows: Bools) -> Variates:
        both, width = self._both[rows], self.width
        gram, size = both.T @ both / len(both), self.past.shape[1]
        own, inputs = np.r_[: size - 1, size : size + width], slice(size + width, None)
        shared = gram[inputs][:, own]
        ridge = _RIDGE * np.eye(len(shared))
        effects = np.linalg.solve(gram[inputs, inputs] + ridge, shared)
        spread = gram[own][:, own] - shared.T @ effects
        spread = (spread + spread.T) / 2 + _RIDGE * np.eye(len(own))
        behind, beyond = _whitener(spread[:-width, :-width]), _whitener(spread[-width:, -width:])
        cross = behind.T @ spread[:-width, -width:] @ beyond
        U, correlations, V = np.linalg.svd(cross, full_matrices=False)
        from_past = np.vstack([behind @ U, -gram[size - 1, : size - 1] @ behind @ U])
        # The future's variates, less what its own inputs did to them.
        left = np.vstack([-from_past * correlations, beyond @ V.T])
        driven = np.linalg.solve(gram[inputs, inputs] + ridge, gram[inputs, : size + width] @ left)
        from_future = np.vstack([beyond @ V.T, -driven])
        return Variates(len(both), np.minimum(correlations, 1 - 1e-9), from_past, from_future)

    def _aligned(self, n: int, shift: int | None) -> list[Floats]:
        """Each regime's map from the past to a state, in the most used regime's basis.

        At a switch, the old regime's past and the new regime's future describe the same state.
        A `shift` takes every switch to have come that much earlier than it was seen. None weighs
        each one's timing by its fit, which can settle on a basis that is turned by one step.
        """
        main, *waiting = sorted(self.variates, key=lambda m: -self.variates[m].samples)
        changes: dict[int, Floats] = {main: np.eye(n + 1, n)}
        sources, targets = self.labels[self.switches], self.next_labels[self.switches]
        anywhere = np.arange(0, len(self.y), 1 + len(self.y) // 200)

        def before(m: int, rows: Ints) -> Floats:
            return _with_ones(self.past[rows] @ self.variates[m].from_past[:, :n])

        def after(m: int, rows: Ints) -> Floats:
            return _with_ones(self.future[rows] @ self.variates[m].from_future[:, :n])

        def pairs(m: int, early: int) -> Floats:
            """Rows of m's own state, 1 and the common state, if each switch came `early`."""
            rows, found = np.maximum(self.switches - early, 0), []
            for other in changes.keys() - {m}:
                change = changes[other]
                leaving = rows[(sources == m) & (targets == other)]
                entering = rows[(sources == other) & (targets == m)]
                found.append(np.hstack([before(m, leaving), after(other, leaving) @ change]))
                found.append(np.hstack([after(m, entering), before(other, entering) @ change]))
            return np.vstack(found)

        # In a second round, each is aligned against all the others.
        for m in waiting * min(len(waiting), 1 + (shift is None)):
            # Where switches are too few, the same past should give about the same state.
            same = np.hstack([before(m, anywhere), before(main, anywhere)[:, :n]])
            if shift is None:
                timings = np.array([pairs(m, early) for early in _TIMINGS])
                changes[m] = _robust_change(timings, _FALLBACK_WEIGHT * same)
            else:
                both = np.vstack([pairs(m, shift), _FALLBACK_WEIGHT * same])
                changes[m] = _procrustes(both[:, :-n], both[:, -n:])
        maps = {m: self.variates[m].from_past[:, :n] @ change[:n] for m, change in changes.items()}
        for m, change in changes.items():
            maps[m][-1] += change[n]
        return [maps.get(m, maps[main]) for m in range(self.regimes)]

    def _arrays(self, maps: list[Floats], usable: list[Bools]) -> dict[str, Any]:
        n, regimes = maps[0].shape[1], []
        for m, (to_state, rows) in enumerate(zip(maps, usable, strict=True)):
            k = 1 + np.flatnonzero(rows & self.usable & (self.next_labels == m))
            if len(k) <= 2 * (n + self.u.shape[1]):
                k = 1 + np.flatnonzero(self.continues)
            states = self.past @ to_state
            state, regressors = states[k], np.hstack([states[k - 1], self.u[k]])
            F = _regress(regressors, state)
            predicted = np.hstack([regressors @ F, self.u[k]])
            G = _regress(predicted, self.y[k], ridge=1e-4)
            Q, S = _spread(state - predicted[:, :n]), _spread(self.y[k] - predicted @ G)
            # The two noises share these innovations, and every state may move.
            Q = Q / 2 + 0.1 * Q.diagonal().mean() * np.eye(n)
            regimes.append({
                "A": F[:n].T, "B": F[n:-1].T, "b": F[-1], "Q": Q,
                "C": G[:n].T, "D": G[n:-1].T, "d": G[-1], "R": S / 2,
                "initial_mean": state.mean(axis=0),
                "initial_covariance": np.eye(n) + _spread(state),
            })  # fmt: skip
        counts = np.full((self.regimes, self.regimes), 0.1)
        np.add.at(counts, (self.labels[self.continues], self.next_labels[self.continues]), 1)
        arrays = {name: np.array([each[name] for each in regimes]) for name in regimes[0]}
        return arrays | {"transitions": normalised(counts)}


def _windows(values: Floats | Ints, horizon: int) -> Floats:
    """Row k holds samples k - horizon + 1 to k. There are `horizon` more rows than samples."""
    padded = np.pad(values.astype(float), ((horizon - 1, horizon), (0, 0)))
    windows = sliding_window_view(padded, horizon, axis=0)
    return windows.reshape(len(windows), horizon * values.shape[1])


def _with_ones(values: Floats) -> Floats:
    return np.column_stack([values, np.ones(len(values))])


def _spread(values: Floats) -> Floats:
    return np.atleast_2d(np.cov(values.T, bias=True)) + _RIDGE * np.eye(values.shape[1])


def _regress(regressors: Floats, targets: Floats, ridge: float = _RIDGE) -> Floats:
    gram = regressors.T @ regressors + ridge * len(targets) * np.eye(regressors.shape[1])
    return np.linalg.solve(gram, regressors.T @ targets)


def _whitener(spread: Floats) -> Floats:
    values, vectors = np.linalg.eigh(spread)
    return vectors / np.sqrt(np.maximum(values, 0) + _RIDGE)


def _robust_change(timings: Floats, fallback: Floats) -> Floats:
    """A regression often sees a switch late. So each switch's timing is weighed by its fit.

    No climb can turn a basis into its mirror image, so both are tried.
    """
    n = timings.shape[2] // 2
    prior = np.array(list(_TIMINGS.values()))[:, None]

    def reweighted(handedness: float) -> tuple[float, Floats]:
        weights = np.broadcast_to(prior, timings.shape[:2])
        for _ in range(_REWEIGHTINGS):
            rows = np.vstack([*(np.sqrt(weights)[..., None] * timings), fallback])
            change = _procrustes(rows[:, :-n], rows[:, -n:], handedness)
            errors = rows[:, :-n] @ change - rows[:, -n:]
            white = _whitener(errors.T @ errors / (rows[:, n] @ rows[:, n]))
            misses = (timings[..., :-n] @ change - timings[..., -n:]) @ white
            trust = (_ERROR_DOF + n) / (_ERROR_DOF + np.square(misses).sum(axis=2))
            weights = trust * normalised((prior * trust ** ((_ERROR_DOF + n) / 2)).T).T
        return np.linalg.slogdet(white)[1], change

    return max(reweighted(1.0), reweighted(-1.0), key=lambda found: found[0])[1]


def _procrustes(own: Floats, common: Floats, handedness: float | None = None) -> Floats:
    """The affine map from one noisy view of a state to another. Least squares would shrink it."""
    ones = own[:, -1:]
    centres = _regress(ones, own[:, :-1]), _regress(ones, common)
    a, b = own[:, :-1] - ones @ centres[0], common - ones @ centres[1]
    white_a, white_b = _whitener(a.T @ a), _whitener(b.T @ b)
    U, _, V = np.linalg.svd(white_a.T @ a.T @ b @ white_b)
    if handedness:
        U[:, -1] *= handedness * np.linalg.slogdet(white_a @ U @ V @ white_b.T)[0]
    turn = white_a @ U @ V @ np.linalg.inv(white_b)
    return np.vstack([turn, centres[1] - centres[0] @ turn])
