"""How fast signals come, and which of them sets the clock."""

import numpy as np

from hybrid_model_learning.arrays import Floats

_GAP_SECONDS, _GAP_MESSAGES = 1.0, (10, 250)
_MOST_STEPS = 20_000


def gap_seconds(interval: float) -> float:
    """The silence that ends a sequence: a second, but 10 to 250 messages."""
    return float(np.clip(_GAP_SECONDS / interval, *_GAP_MESSAGES) * interval)


def typical_interval(times: Floats) -> float:
    """Seconds between messages, in spite of jitter, losses, bursts and gaps. NaN if unknown."""
    return interval_of(steps_between(times))


def steps_between(times: Floats) -> Floats:
    """The positive steps, sorted, once late messages are in their places."""
    if len(times) > _MOST_STEPS:  # Stretches from all over the log say as much as the whole.
        starts = np.linspace(0, len(times) - 1000, _MOST_STEPS // 1000).astype(int)
        times = times[starts[:, None] + np.arange(1000)].ravel()
    times = times[np.isfinite(times)]
    # After a clock is set back, its times must not be sorted in among the earlier ones.
    runs = np.cumsum(np.diff(times, prepend=times[:1]) < -_GAP_SECONDS)
    steps = np.diff(times[np.lexsort((times, runs))])
    return np.sort(steps[steps > 0])


def interval_of(steps: Floats) -> float:
    if not len(steps):
        return np.nan
    # The long steps between bursts are ordinary; only the rarest long steps are gaps.
    usual = steps[steps <= 10 * steps[int(0.95 * (len(steps) - 1))]]
    median, mean = usual[(len(usual) - 1) // 2], usual.mean()
    if median < 0.3 * mean:
        return float(mean)
    counts = np.round(usual / median)
    is_regular = (
        np.mean(np.abs(usual / median - counts) < 0.25) > 0.8 and np.mean(counts == 0) < 0.1
    )
    if is_regular:  # A long step is then lost messages, and no sign of a slower rate.
        few = counts <= 3
        return float(usual[few].sum() / counts[few].sum())
    return float(usual[counts <= 5].mean())


def stamps_advance(stamps: Floats, received: Floats) -> bool:
    """Whether stamps can serve as a clock: not absent, zero, frozen or far too coarse."""
    known = stamps[np.isfinite(stamps) & (stamps != 0)]
    if len(stamps) == 1:
        return len(known) == 1
    moves = np.count_nonzero(np.diff(known))
    return bool(moves and moves >= 0.4 * np.count_nonzero(np.diff(received)))
