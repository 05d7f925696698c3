"""The compiled loop that puts messages into rows, one sample period apart.

Rows wait in a ring until every signal that is due has come, or a short window has passed. Each
signal is its own stream, so that a message may carry any subset. The lead signal's stamps are the
clock, and the grid follows their phase. `alignment.Aligner` chooses the lead and each `kind`.
"""

import math
from typing import Any

import numpy as np

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.compiled import lean_kernel, step

# A signal comes now and then, once a row, or steadily at another rate.
SPARSE, NATIVE, RESAMPLED = range(3)
# A message is its stamp, its receive time and the signals. A row is its time, its receive time,
# the signals and these flags.
TIME, RECEIVED, VALUES = range(3)
ARRIVED, FIRST = 1, 2
HISTORY = 32  # samples of each signal from which its rate is judged
MOST_WARM_UP = 4096  # messages

_CHECK = 64  # samples between checks that the rates still hold
_GAIN = 0.25  # with which the grid follows a signal's phase
_COUNTS = ("lost", "late", "repeated", "gaps", "jumps")

GRID = np.dtype(
    [(name, "f8") for name in ("period", "origin", "offset", "last_time", "last_delay", "began")]
    + [(name, "i8") for name in ("lead", "window", "gap", "head", "newest", "checked", *_COUNTS)]
    + [(name, "i8") for name in ("is_open", "wants_survey", "heard", "written")]
)
SIGNAL = np.dtype(
    [(name, "f8") for name in ("interval", "tolerance", "bias", "time", "value", "holding")]
    + [(name, "i8") for name in ("kind", "is_held", "paces", "row", "heard", "tally", "by_receipt")]
)


@lean_kernel
def align(
    state: Any, signals: Any, history: Floats, ring: Floats, messages: Floats, rows: Floats
) -> int:
    """Takes messages until `rows` may overflow or a survey is due, and returns how many.

    No messages at all end the sequence. The number of finished rows is left in `written`.
    """
    grid = state[0]
    grid.written = 0
    if len(messages) == 0:
        _close(grid, signals, ring, rows)
    for i in range(len(messages)):
        message = messages[i]
        first = _listen(grid, signals, history, message)
        if first >= 0 and grid.lead >= 0:
            time = _clock(grid, signals[first], message, first == grid.lead)
            _follow_sequence(grid, signals, ring, rows, message, time, first == grid.lead)
            _place(grid, signals, ring, message, time, first)
            while grid.head <= grid.newest and _is_ready(grid, signals, ring):
                _emit(grid, signals, ring, rows)
        if grid.wants_survey or grid.written + len(ring) > len(rows):
            return i + 1
    return len(messages)


@step
def _listen(grid: Any, signals: Any, history: Floats, message: Floats) -> int:
    """Notes the message's times. Returns the lead if it is there, else any signal, else -1."""
    first = due = -1
    for s in range(len(signals)):
        if math.isfinite(message[VALUES + s]):
            signal = signals[s]
            history[s, signal.heard % HISTORY, TIME] = message[TIME]
            history[s, signal.heard % HISTORY, RECEIVED] = message[RECEIVED]
            signal.heard += 1
            signal.tally += 1
            if first < 0 or s == grid.lead:
                first = s
            if signal.paces and (due < 0 or signal.tally > signals[due].tally):
                due = s
    if first < 0:
        return first
    grid.heard += 1
    if grid.lead < 0:
        if grid.heard == 1:
            grid.began = message[RECEIVED]
        enough = 8 if message[RECEIVED] - grid.began > 2.0 else HISTORY
        is_known = due >= 0 and signals[due].heard >= enough
        grid.wants_survey = is_known or grid.heard >= MOST_WARM_UP
    elif due >= 0 and signals[due].tally >= _CHECK:
        _check_rates(grid, signals)
    return first


@step
def _check_rates(grid: Any, signals: Any) -> None:
    """Asks for a survey if the lead has changed its rate, or a sparse signal keeps up with it."""
    lead = signals[grid.lead]
    expected, passed = lead.tally * lead.interval / grid.period, grid.newest - grid.checked
    grid.wants_survey = not 0.85 * expected - 2 <= passed <= 1.3 * expected + 2
    keeping_up = 0.8 * lead.tally
    for s in range(len(signals)):
        if signals[s].kind == SPARSE and signals[s].tally > keeping_up:
            grid.wants_survey |= signals[s].paces or math.isnan(signals[s].interval)
        grid.wants_survey |= signals[s].kind == NATIVE and signals[s].tally > 1.5 * expected + 2
        signals[s].tally = 0
    grid.checked = grid.newest


@step
def _follow_sequence(
    grid: Any, signals: Any, ring: Floats, rows: Floats, message: Floats, time: float, is_lead: bool
) -> None:
    """A steady signal starts a sequence: at first, after a long gap, or when the clock jumps."""
    position = (time - grid.origin) / grid.period
    is_back = is_lead and position < grid.head - grid.gap
    if grid.is_open and not is_back and position <= grid.newest + grid.gap:
        return
    for s in range(len(signals)):
        if signals[s].paces and signals[s].kind != SPARSE and math.isfinite(message[VALUES + s]):
            was_open = grid.is_open
            _close(grid, signals, ring, rows)
            waited = message[RECEIVED] - grid.last_delay - grid.last_time
            is_gap = not is_back and waited > 0.1 * (time - grid.last_time)
            grid.gaps += was_open and is_gap
            grid.jumps += was_open and not is_gap
            grid.is_open, grid.origin = True, time
            return


@step
def _place(grid: Any, signals: Any, ring: Floats, message: Floats, time: float, first: int) -> None:
    position = (time - grid.origin) / grid.period
    is_near = grid.is_open and grid.head - grid.gap <= position <= grid.newest + grid.gap
    shared = -1  # the lead's row, which the rest of its message shares
    for turn in range(len(signals) + 1):
        s = first if turn == 0 else turn - 1
        signal, value = signals[s], message[VALUES + s]
        if (turn and s == first) or not math.isfinite(value):
            continue
        if not is_near:
            _keep_command(grid, signal, ring, s, value)
        elif time <= signal.time:
            _insert_late(grid, signal, ring, s, message, time, position, turn == 0)
        elif signal.kind == RESAMPLED:
            _interpolate(grid, signal, ring, s, message, time, position)
            signal.time, signal.value = time, value
        else:
            if s != grid.lead and (signal.is_held or signal.kind == SPARSE):
                row = shared if shared >= 0 else _nearest_row(grid, signal, position)
            else:
                row = _next_row(grid, signals, ring, s, position, first == grid.lead)
            if row >= 0:
                _write(grid, signal, ring, s, row, value, time, message[RECEIVED])
            grid.late += row < 0 and turn == 0
            shared = row if s == grid.lead else shared
            signal.time, signal.value = time, value
    if shared >= 0:
        grid.origin += _GAIN * grid.period * min(max(position - shared, -0.5), 0.5)


@step
def _clock(grid: Any, signal: Any, message: Floats, is_lead: bool) -> float:
    """The message's stamp if it is on the lead's clock, or else its receive time, moved there."""
    stamp, estimate = message[TIME], message[RECEIVED] + grid.offset
    tolerance = min(signal.tolerance, 1.0) if stamp == 0 else signal.tolerance
    if abs(stamp - estimate) < tolerance:
        if is_lead:
            grid.offset = stamp - message[RECEIVED]
        return stamp
    signal.by_receipt += 1
    return estimate


@step
def _nearest_row(grid: Any, signal: Any, position: float) -> int:
    """A command counts from the first row after it, give or take jitter."""
    row = math.ceil(position - 0.25) if signal.is_held else math.floor(position + 0.5)
    return max(row, grid.head)


@step
def _next_row(
    grid: Any, signals: Any, ring: Floats, s: int, position: float, has_lead: bool
) -> int:
    """A row of its own for a sample at the grid's rate, or -1 if none is near enough."""
    signal = signals[s]
    if has_lead:
        signal.bias = 0.0
    wanted = math.floor(position - signal.bias + 0.5)
    if wanted <= signal.row and _close_up(grid, signal, ring, s):
        row = signal.row
    else:
        row = max(wanted, signal.row + 1, grid.head)
        if row > (wanted if has_lead else max(wanted, signals[grid.lead].row)) + grid.window:
            return -1
    if not has_lead:
        # Another device's phase drifts through ours. It changes row once, not to and fro.
        signal.bias += _GAIN * min(max(position - signal.bias - row, -0.5), 0.5)
        if abs(signal.bias) > 0.9:
            signal.bias -= math.copysign(1.0, signal.bias)
    return row


@step
def _close_up(grid: Any, signal: Any, ring: Floats, s: int) -> bool:
    """Two samples want one row. If a row before is empty, those since were only delayed."""
    mask = len(ring) - 1
    hole = signal.row - 1
    while hole >= grid.head and not math.isnan(ring[hole & mask, VALUES + s]):
        hole -= 1
    if hole < grid.head:
        return False
    for row in range(hole, signal.row):
        here, after = ring[row & mask], ring[(row + 1) & mask]
        here[VALUES + s] = after[VALUES + s]
        if s == grid.lead or math.isnan(here[TIME]):
            here[TIME], here[RECEIVED] = after[TIME], after[RECEIVED]
    return True


@step
def _insert_late(
    grid: Any, signal: Any, ring: Floats, s: int, message: Floats, time: float, position: float,
    counts: bool,
) -> None:  # fmt: skip
    row = math.floor(position - signal.bias + 0.5)
    if time == signal.time:
        grid.repeated += counts
    elif grid.head <= row < signal.row and math.isnan(ring[row & (len(ring) - 1), VALUES + s]):
        _write(grid, signal, ring, s, row, message[VALUES + s], time, message[RECEIVED])
    else:
        grid.late += counts


@step
def _interpolate(
    grid: Any, signal: Any, ring: Floats, s: int, message: Floats, time: float, position: float
) -> None:
    """Fills the rows since the signal's previous sample, unless samples were lost between."""
    value, span = message[VALUES + s], time - signal.time
    last = math.floor(position + 1e-3)
    if span > max(1.75 * signal.interval, 1.5 * grid.period):
        signal.row = max(signal.row, math.ceil(position - 1e-3) - 1)
    for row in range(max(signal.row + 1, grid.head), last + 1):
        before = max(position - row, 0.0) * grid.period
        between = value + (signal.value - value) * min(before / span, 1.0)
        _write(grid, signal, ring, s, row, between, time - before, message[RECEIVED] - before)


@step
def _keep_command(grid: Any, signal: Any, ring: Floats, s: int, value: float) -> None:
    """Far from any row, a measurement is of no use, but a command holds until rows resume."""
    if signal.is_held and grid.is_open:
        signal.row = max(signal.row, grid.newest + 1)
        ring[signal.row & (len(ring) - 1), VALUES + s] = value
    elif signal.is_held:
        signal.holding = value


@step
def _write(
    grid: Any, signal: Any, ring: Floats, s: int, row: int, value: float, time: float,
    received: float,
) -> None:  # fmt: skip
    cells = ring[row & (len(ring) - 1)]
    cells[VALUES + s] = value
    signal.row = max(signal.row, row)
    if signal.paces and signal.kind != SPARSE:
        grid.newest = max(grid.newest, row)
        if s == grid.lead or math.isnan(cells[TIME]):
            cells[TIME], cells[RECEIVED] = time, received


@step
def _is_ready(grid: Any, signals: Any, ring: Floats) -> bool:
    """The oldest row waits, for a while, for the steady signals that are still being heard."""
    cells = ring[grid.head & (len(ring) - 1)]
    patience = max(grid.gap // 3, grid.window)
    for s in range(len(signals)):
        signal = signals[s]
        if signal.kind != SPARSE and signal.row >= grid.head - 2 and math.isnan(cells[VALUES + s]):
            # A measurement's topic may lag the others, whereas a command may just have stopped.
            reached = signal.row if signal.paces else grid.newest
            if reached - grid.head <= grid.window and grid.newest - grid.head <= patience:
                return False
    return True


@step
def _emit(grid: Any, signals: Any, ring: Floats, rows: Floats) -> None:
    cells, row = ring[grid.head & (len(ring) - 1)], rows[grid.written]
    arrived = not math.isnan(cells[TIME])
    for s in range(len(signals)):
        value, cells[VALUES + s] = cells[VALUES + s], np.nan
        if signals[s].is_held:
            if math.isnan(value):
                value = signals[s].holding
            signals[s].holding = value
        elif not math.isnan(value):
            arrived = True
        row[VALUES + s] = value
    time = cells[TIME]
    if math.isnan(time):
        time = grid.origin + grid.head * grid.period
    else:
        grid.last_delay = cells[RECEIVED] - time
    if grid.head and time <= grid.last_time:
        time = grid.last_time + 1e-3 * grid.period
    row[TIME], row[RECEIVED] = time, time + grid.last_delay
    row[len(row) - 1] = ARRIVED * arrived + FIRST * (grid.head == 0)
    cells[TIME] = np.nan
    grid.last_time = time
    grid.lost += not arrived
    grid.head += 1
    grid.written += 1


@step
def _close(grid: Any, signals: Any, ring: Floats, rows: Floats) -> None:
    """Gives out the waiting rows, and ends the sequence. Commands go on holding."""
    while grid.head <= grid.newest:
        _emit(grid, signals, ring, rows)
    for s in range(len(signals)):
        signal = signals[s]
        for row in range(grid.head, signal.row + 1):
            cells = ring[row & (len(ring) - 1)]
            if not math.isnan(cells[VALUES + s]):
                signal.holding, cells[VALUES + s] = cells[VALUES + s], np.nan
        signal.row, signal.time, signal.bias = -1, -np.inf, 0.0
    grid.checked -= grid.newest + 1
    grid.is_open, grid.head, grid.newest = False, 0, -1
