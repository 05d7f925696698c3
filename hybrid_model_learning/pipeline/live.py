"""A whole model, live: rows in, and the estimates that `track_modes(causal=True)` gives out."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hybrid_model_learning.arrays import Bools, Floats, Ints
from hybrid_model_learning.compiled import lean_kernel
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.inference.layout import pack, parameters_in
from hybrid_model_learning.inference.novelty import count_misfit
from hybrid_model_learning.inference.regression import filter_regression
from hybrid_model_learning.inference.small import on_stack, view
from hybrid_model_learning.inference.tracker import Tracker
from hybrid_model_learning.model.automaton import UNKNOWN
from hybrid_model_learning.model.features import feature_columns
from hybrid_model_learning.pipeline.models import Model, scaled_signals, wheel_signals
from hybrid_model_learning.telemetry.alignment import Rows
from hybrid_model_learning.telemetry.grid import ARRIVED, FIRST, RECEIVED, TIME, VALUES
from hybrid_model_learning.wheels.drivetrain import Drivetrain
from hybrid_model_learning.wheels.motion import motion_evidence

_KEPT_ROWS = 64  # at least, for a model that takes over to settle on
# A wheel's memory. Its regimes' probabilities at the last sample and at this one follow.
_PLACE, _LIMIT, _SAMPLES, _COUNT, _UNKNOWN, _BELIEFS = range(6)


class Estimates(NamedTuple):
    """The samples that a push finished, for each of the model's subsystems."""

    rows: Rows  # the samples described
    modes: Ints  # (samples, subsystems): indices into `LiveModel.names`
    probabilities: Floats  # (samples, subsystems, names)
    loads: Floats  # (samples, subsystems, 2): own and shared load over nominal; NaN if undefined
    states: Floats  # (samples, subsystems, states), padded with NaN


class LiveModel:
    """Keeps the few rows that the features read. Results are `lookahead` rows late."""

    def __init__(self, model: Model) -> None:
        self.model, self._signals, each = model, model.signals, model.subsystems.values()
        self.names = tuple(dict.fromkeys((UNKNOWN, *(m for s in each for m in s.automaton.modes))))
        reaches = [feature.reach for one in each for feature in one.features.values()]
        reaches.append((model.drivetrain.reach,) * 2 if model.drivetrain else (0, 0))
        history, self.lookahead = map(max, zip(*reaches, strict=True))
        self._history = max(history, _KEPT_ROWS)
        self._table: Floats = np.empty((0, VALUES + len(self._signals) + 1))
        self._done = 0  # rows of the table whose estimates have been given
        self.states = max(len(one.automaton.states) for one in each)
        self._trackers = {
            place: (one, Tracker(one.automaton, one.novelty), self._columns(one.automaton.modes))
            for place, one in enumerate(each)
            if not one.signals.is_wheel
        }
        self.features = Drivetrain({}, 1.0, 1).empty_rows(0, 0)  # the wheels', of the last push
        if model.drivetrain:
            self._pack_wheels(model.drivetrain.period)

    def push(self, values: ArrayLike, time: ArrayLike = 0.0, *, first: bool = False) -> Estimates:
        """Takes a row of `model.signals`, or several. `first` starts a new sequence."""
        block = np.atleast_2d(np.asarray(values, float))
        if block.shape[1:] != (len(self._signals),):
            raise InputError(f"a row must hold {len(self._signals)} signals, not {block.shape[1]}")
        table = np.empty((len(block), self._table.shape[1]))
        table[:, VALUES:-1], table[:, -1] = np.where(np.isinf(block), np.nan, block), ARRIVED
        table[:, TIME] = table[:, RECEIVED] = time
        table[:1, -1] += FIRST * first
        return self.push_rows(Rows(table))

    def push_rows(self, rows: Rows) -> Estimates:
        """Takes an `Aligner`'s rows."""
        self._table = np.concatenate((self._table, rows.table))
        return self._advance(self.lookahead)

    def flush(self) -> Estimates:
        """Ends the sequence, and gives the estimates that waited for later rows."""
        estimates = self._advance(0)
        self._table, self._done = self._table[:0], 0
        return estimates

    def take_over(self, older: "LiveModel") -> None:
        """Goes on where a model of the same signals stands, so that no sample is left out."""
        self._table, self._done = older._table[: older._done].copy(), 0
        self._advance(0)
        self._table = np.concatenate((self._table, older._table[older._done :]))

    def distrust(self, channels: Bools) -> None:
        """From now on just these currents and velocities, (wheels, 2), are ignored as dead."""
        if self.model.drivetrain:
            self._scales[:, :2] = np.where(channels, np.nan, self._given_scales[:, :2])

    def _columns(self, modes: tuple[str, ...]) -> list[int]:
        return [self.names.index(mode) for mode in modes]

    def _pack_wheels(self, period: float) -> None:
        """All wheels' automata in padded arrays, so that one call steps them all."""
        wheels = {name: self.model.subsystems[name] for name in self.model.wheels}
        if any(wheel.automaton.states for wheel in wheels.values()):
            raise InputError("a wheel's model has no hidden state")
        regimes = max(wheel.automaton.regimes for wheel in wheels.values())
        flats = [pack(wheel.automaton) for wheel in wheels.values()]
        evidence = [
            motion_evidence(np.empty(0, np.int32), wheel.kinds, period).by_regime(
                wheel.automaton.regime_modes
            )
            for wheel in wheels.values()
        ]
        self._flats = np.zeros((len(wheels), max(map(len, flats))))
        self._evidence = np.zeros((len(wheels), len(evidence[0]), regimes))
        self._regime_modes = np.zeros((len(wheels), regimes), np.int64)
        self._memory = np.zeros((len(wheels), _BELIEFS + 2 * regimes))
        for w, (name, wheel) in enumerate(wheels.items()):
            own = slice(wheel.automaton.regimes)
            self._flats[w, : len(flats[w])], self._evidence[w, :, own] = flats[w], evidence[w]
            self._regime_modes[w, own] = self._columns(wheel.automaton.regime_modes)
            self._memory[w, :_COUNT] = list(self.model.subsystems).index(name), *wheel.novelty
        columns = ("",) * VALUES + self._signals
        self._layout = wheel_signals(self.model.wheels, columns, self._table, np.zeros(0, int))
        self._scales, self._given_scales = self._layout.scales, self._layout.scales.copy()
        self._wheels = np.arange(len(wheels))

    def _advance(self, lookahead: int) -> Estimates:
        table, start = self._table, self._done
        bounds = np.empty(len(table) + 2, np.int64)
        sequences, stop = _find_sequences(table, start, lookahead, bounds)
        shape = (stop - start, len(self.model.subsystems))
        out = Estimates(
            Rows(table[start:stop]),
            np.empty(shape, np.int64),
            np.zeros((*shape, len(self.names)), np.float32),
            np.empty((*shape, 2), np.float32),
            np.empty((*shape, self.states), np.float32),
        )
        if stop > start and (drivetrain := self.model.drivetrain):
            if self.features.motions.shape[1] != stop - start:
                self.features = drivetrain.empty_rows(len(self._wheels), stop - start)
            signals = self._layout._replace(values=table, bounds=bounds)
            features = drivetrain.fill(signals, np.arange(start, stop), self._wheels, self.features)
            _track_wheels(
                self._flats, self._evidence, self._regime_modes, self._memory, out.rows.table,
                features.tables, features.motions, features.loads,
                out.modes, out.probabilities, out.loads,
            )  # fmt: skip
        if stop > start and self._trackers:
            self._track_systems(start, bounds[: sequences + 1], out)
        dropped = max(stop - self._history, 0)
        self._table, self._done = table[dropped:], stop - dropped
        return out

    def _track_systems(self, start: int, bounds: Ints, out: Estimates) -> None:
        out.states[:] = np.nan
        for place, (system, tracker, columns) in self._trackers.items():
            signals = scaled_signals(system.signals, self._signals, Rows(self._table).values)
            y, u = feature_columns(signals, system.signals.outputs, system.features, bounds)
            out.loads[:, place] = np.nan
            for k, first in enumerate(out.rows.first.tolist()):
                if first:
                    tracker.restart()
                row = start + k
                chances = tracker.step(y[row], u[row])
                out.modes[k, place] = 0 if tracker.unknown else columns[chances.argmax()]
                out.probabilities[k, place, columns] = chances
                out.states[k, place, : len(tracker.state)] = tracker.state


@lean_kernel
def _find_sequences(table: Floats, done: int, lookahead: int, bounds: Ints) -> tuple[int, int]:
    """Fills `bounds`. Returns the number of sequences, and the end of the rows that are ready."""
    count = bounds[0] = 0
    for k in range(len(table)):
        if k == done == 0 and table[k, -1] < FIRST:
            table[k, -1] += FIRST
        if k == 0 or table[k, -1] >= FIRST:
            bounds[count] = k
            count += 1
    bounds[count] = len(table)
    return count, max(done, len(table) - lookahead, bounds[max(count - 1, 0)])


@lean_kernel
def _track_wheels(
    flats: Floats,
    evidence: Floats,
    regime_modes: Ints,
    memory: Floats,
    rows: Floats,
    tables: Floats,
    motions: Ints,
    wheel_loads: Floats,
    modes: Ints,
    probabilities: Floats,
    loads: Floats,
) -> None:
    """Steps the batch filter over a log of two samples: the last one and the new one."""
    pair, fresh, labels = on_stack((2, tables.shape[2])), on_stack((2,)), on_stack((2,))
    distances, misfit = on_stack((regime_modes.shape[1], 2)), on_stack((2,))
    by_mode = on_stack((probabilities.shape[2],))
    for w in range(len(flats)):
        model, kept = parameters_in(flats[w]), memory[w]
        regimes, place = len(model.R), int(kept[_PLACE])
        beliefs = view(kept, (_BELIEFS,), (2, regimes))
        for k in range(len(rows)):
            for column in range(tables.shape[2]):
                pair[0, column] = pair[1, column] = tables[w, k, column]
            fresh[1], labels[1] = rows[k, -1] >= FIRST, motions[w, k]
            if fresh[1]:
                kept[_COUNT] = kept[_UNKNOWN] = 0.0
            filter_regression(
                model, pair, fresh, labels, evidence[w], 1, beliefs, distances, misfit
            )
            kept[_COUNT], kept[_UNKNOWN] = count_misfit(
                kept[_COUNT], kept[_UNKNOWN] > 0, misfit[1], kept[_LIMIT], kept[_SAMPLES]
            )
            for mode in range(len(by_mode)):
                by_mode[mode] = 0.0
            for regime in range(regimes):
                beliefs[0, regime] = beliefs[1, regime]
                by_mode[regime_modes[w, regime]] += beliefs[1, regime]
            best = regime_modes[w, 0]
            for regime in range(regimes):
                mode = regime_modes[w, regime]
                probabilities[k, place, mode] = by_mode[mode]
                best = mode if by_mode[mode] > by_mode[best] else best
            modes[k, place] = 0 if kept[_UNKNOWN] else best
            loads[k, place, 0], loads[k, place, 1] = wheel_loads[w, k, 0], wheel_loads[w, k, 1]
