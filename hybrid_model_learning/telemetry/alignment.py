"""Causal time alignment in fixed memory: the same for a bag, a table and live topics."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.telemetry import grid
from hybrid_model_learning.telemetry.grid import NATIVE, RECEIVED, RESAMPLED, SPARSE, TIME, VALUES
from hybrid_model_learning.telemetry.pace import (
    gap_seconds,
    interval_of,
    stamps_advance,
    steps_between,
)

REORDERING_SECONDS, REORDERING_ROWS = 0.1, (3, 64)  # how long a row waits for a late message
_MOST_GAP_ROWS = 900
_RING_ROWS = 2048  # room for a gap on each side of the window; a power of two
_SAME_RATE = 0.08
_SAME_CLOCK, _TRUSTED_CLOCK = 0.25, 5.0  # seconds by which a stamp may differ from the lead's


class Rows(NamedTuple):
    """Finished rows. The fields are views of one table, and mean what `Recording`'s do."""

    table: Floats

    @property
    def time(self) -> Floats:
        return self.table[:, TIME]

    @property
    def received(self) -> Floats:
        return self.table[:, RECEIVED]

    @property
    def values(self) -> Floats:
        return self.table[:, VALUES:-1]

    @property
    def arrived(self) -> Bools:
        return self.table[:, -1] % grid.FIRST == grid.ARRIVED

    @property
    def first(self) -> Bools:
        """True for a row that starts a sequence."""
        return self.table[:, -1] >= grid.FIRST


class Aligner:
    """Turns messages, in the order received, into rows one `period` apart.

    The rows depend on the messages alone, not on how they are split between calls. The first rows
    wait until the rates are known: for 32 samples, or for 8 once two seconds have passed.
    """

    def __init__(self, signals: Sequence[str], period: float, held: Collection[str] = ()) -> None:
        if not 0 < period < np.inf:
            raise InputError(f"the sample period must be positive, not {period}")
        self.signals = tuple(signals)
        self._state = np.zeros(1, grid.GRID)
        self._grid = self._state[0]
        self._grid["period"], self._grid["lead"], self._grid["newest"] = period, -1, -1
        self._grid["window"] = np.clip(round(REORDERING_SECONDS / period), *REORDERING_ROWS)
        self._signals = np.zeros(len(signals), grid.SIGNAL)
        self._signals["is_held"] = is_held = np.array([name in held for name in signals])
        self._signals["paces"] = ~is_held | is_held.all()
        self._signals["row"], self._signals["time"], self._signals["holding"] = -1, -np.inf, np.nan
        self._history = np.empty((len(signals), grid.HISTORY, 2))
        self._ring = np.full((_RING_ROWS, VALUES + len(signals)), np.nan)
        self._rows = np.empty((3 * _RING_ROWS, VALUES + len(signals) + 1))
        self._warm_up: list[Floats] | None = []
        self._resampled_from = np.nan

    def push(self, messages: Floats) -> Rows:
        """Each message is a row: stamp (NaN for none), receive time, then every signal or NaN."""
        finished = []
        while len(messages):
            taken, rows = self._align(messages)
            finished.append(rows)
            if self._warm_up is not None:
                heard = np.isfinite(messages[:taken, VALUES:]).any(axis=1)
                self._warm_up += [messages[:taken][heard]] if heard.any() else []
            if self._grid["wants_survey"]:
                finished.append(self._survey())
            if taken == len(messages):
                break
            messages = messages[taken:]
        return Rows(finished[0] if len(finished) == 1 else np.vstack([self._rows[:0], *finished]))

    def flush(self) -> Rows:
        """The rows that still wait. The next message starts a new sequence."""
        early = self._survey() if self._warm_up else self._rows[:0]
        return Rows(np.vstack([early, self._align(self._ring[:0])[1]]))

    @property
    def counts(self) -> dict[str, int]:
        """So far: rows `lost`, messages dropped as `late` or `repeated`, `gaps`, clock `jumps`."""
        return {key: int(self._grid[key]) for key in ("lost", "late", "repeated", "gaps", "jumps")}

    def unheard(self) -> list[str]:
        return [self.signals[s] for s in np.flatnonzero(self._signals["heard"] == 0)]

    def warnings(self) -> list[str]:
        wording = {
            "lost": "samples missing where messages were lost",
            "late": "messages dropped for coming too late",
            "repeated": "messages dropped for repeating a stamp",
            "gaps": "long gaps, each starting a new sequence",
            "jumps": "clock jumps, each starting a new sequence",
        }
        notes = [f"{wording[key]}: {count}" for key, count in self.counts.items() if count]
        for name, signal in zip(self.signals, self._signals, strict=True):
            if signal["by_receipt"] > 0.01 * signal["heard"]:
                notes.append(
                    f"{name.partition('.')[0]}: stamps are zero, absent, frozen or on another"
                    " clock, so receive time is used"
                )
        if self._resampled_from > 0:
            rates = 1 / self._resampled_from, 1 / self._grid["period"]
            notes.append("samples at {:.3g} Hz are interpolated to {:.3g} Hz".format(*rates))
        return list(dict.fromkeys(notes))

    def _align(self, messages: Floats) -> tuple[int, Floats]:
        taken = grid.align(
            self._state, self._signals, self._history, self._ring, messages, self._rows
        )
        return taken, self._rows[: self._grid["written"]].copy()

    def _survey(self) -> Floats:
        """Judges rates and clocks by the latest samples. After the warm-up, replays it."""
        self._grid["wants_survey"] = False
        pasts = [self._past(s) for s in range(len(self.signals))]
        judged = {past.tobytes(): past for past in pasts}  # A message's signals share their past.
        paces = {key: _pace(past, self._grid["period"]) for key, past in judged.items()}
        self._plan(pasts, [paces[past.tobytes()] for past in pasts])
        if self._warm_up is None:
            return self._rows[:0]
        messages, self._warm_up = np.vstack(self._warm_up), None
        self._signals["heard"] = self._signals["tally"] = 0
        return self.push(messages).table

    def _past(self, s: int) -> Floats:
        heard = self._signals["heard"][s]
        return self._history[s, np.arange(max(heard - grid.HISTORY, 0), heard) % grid.HISTORY]

    def _plan(self, pasts: list[Floats], paces: list["_Pace"]) -> None:
        signals, period = self._signals, self._grid["period"]
        is_stamped, intervals, is_native = map(np.array, zip(*paces, strict=True))
        lead = self._lead(pasts, intervals, is_native)
        is_native[lead] |= np.isnan(intervals[lead])
        interval = period if is_native[lead] else intervals[lead]
        is_steady = (intervals <= 1.25 * max(interval, period)) & (signals["is_held"] == 0)
        is_steady[lead] = True
        signals["kind"] = np.where(is_native, NATIVE, np.where(is_steady, RESAMPLED, SPARSE))
        signals["interval"] = np.where(is_native, period, intervals)
        if not is_native[lead]:
            self._resampled_from = interval

        clock = pasts[lead][:, [TIME if is_stamped[lead] else RECEIVED, RECEIVED]]
        clock = clock[np.isfinite(clock[:, TIME]) & (clock[:, TIME] != 0)]
        for s, past in enumerate(pasts):
            signals["tolerance"][s] = (
                _tolerance(past, clock) if is_stamped[s] or not len(past) else 0
            )
        signals["tolerance"][lead] = np.inf if is_stamped[lead] else 0
        if len(clock):
            moment = clock[-1 if self._warm_up is None else 0]
            self._grid["offset"] = moment[TIME] - moment[RECEIVED]
        gap = gap_seconds(max(interval, period)) / period
        self._grid["lead"], self._grid["gap"] = lead, min(round(gap), _MOST_GAP_ROWS)

    def _lead(self, pasts: list[Floats], intervals: Floats, is_native: Bools) -> int:
        """A signal at the grid's rate, or else the fastest, among those still being heard."""
        latest = np.array([past[-1, RECEIVED] if len(past) else -np.inf for past in pasts])
        latest[self._signals["paces"] == 0] = np.nan
        is_silent = ~(latest >= np.nanmax(latest) - np.nan_to_num(8 * intervals))
        slowness = np.where(is_native, 0, np.nan_to_num(intervals, nan=1e300))
        is_other = np.arange(len(pasts)) != self._grid["lead"]
        ranks = (is_other, slowness * np.where(is_other, 1.25, 1), is_silent, np.isnan(latest))
        return int(np.lexsort(ranks)[0])


class _Pace(NamedTuple):
    is_stamped: bool
    interval: float
    is_native: bool


def _pace(past: Floats, period: float) -> _Pace:
    is_stamped = stamps_advance(past[:, TIME], past[:, RECEIVED])
    steps = steps_between(past[:, TIME if is_stamped else RECEIVED])
    interval = interval_of(steps)
    if np.isnan(interval):
        return _Pace(is_stamped, interval, False)
    # Jitter leaves the rate in doubt, and then samples are kept as they are.
    counts = steps / interval
    doubt = 3 * np.mean(np.abs(counts - np.maximum(np.round(counts), 1))) / np.sqrt(len(steps))
    return _Pace(is_stamped, interval, abs(np.log(interval / period)) < _SAME_RATE + doubt)


def _tolerance(past: Floats, clock: Floats) -> float:
    """How far a signal's stamps may stray from the lead's clock and still be used."""
    if len(clock):
        past = past[(past[:, RECEIVED] >= clock[0, RECEIVED]) & np.isfinite(past[:, TIME])]
    if not len(past) or not len(clock):
        return _SAME_CLOCK
    offsets = np.interp(past[:, RECEIVED], clock[:, RECEIVED], clock[:, TIME] - clock[:, RECEIVED])
    skews = np.abs(past[:, TIME] - past[:, RECEIVED] - offsets)
    return _TRUSTED_CLOCK if skews.min() < _SAME_CLOCK else 0.0
