"""What the methods need of their input, checked on entry."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from hybrid_model_learning.arrays import Bools, Floats
from hybrid_model_learning.errors import InputError

MOST_COLUMNS = 20
_CORE, _WILD = 0.9, 15.0  # A wild point lies this many deviations from that share of the others.
_MOST_ATTEMPTS = 20
_LARGEST = 1e100  # So that squares, and their sums, stay finite.


def numbers(values: ArrayLike, what: str) -> Floats:
    try:
        return np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be numbers: {error}") from None


def check_width(size: int) -> None:
    if not 1 <= size <= MOST_COLUMNS:
        raise InputError(f"{size} columns; choose between 1 and {MOST_COLUMNS}")


def complete_rows(points: Floats, names: Sequence[str]) -> Bools:
    """The rows without a missing value, once they are known to be enough to learn from."""
    size = points.shape[1]
    check_width(size)
    known = np.isfinite(points)
    complete, needed = ~np.any(~known, axis=1), max(20, 5 * size)
    distinct = len(np.unique(points[complete], axis=0))
    if distinct < needed:
        gaps = (~known).sum(axis=0)
        cause = f"; {names[gaps.argmax()]!r} is missing in {gaps.max()} rows" if gaps.any() else ""
        raise InputError(
            f"too few points: {distinct} complete, distinct rows, "
            f"and {size} columns need at least {needed}{cause}"
        )
    _check_columns(points[complete], names)
    return complete


def _check_columns(points: Floats, names: Sequence[str]) -> None:
    for name, column in zip(names, points.T, strict=True):
        largest = np.abs(column).max()
        if np.ptp(column) <= 1e-9 * largest:
            raise InputError(f"column {name!r} is constant, so it has no dynamics; leave it out")
        if 2 * np.sum(column == np.median(column)) > len(column):
            raise InputError(f"column {name!r} is constant in most rows; leave it out")
        if not 1 / _LARGEST < largest < _LARGEST:
            raise InputError(f"column {name!r} reaches {largest:.1e}; give it in other units")
    standard = (points - points.mean(axis=0)) / points.std(axis=0)
    own_parts = np.abs(np.diag(np.linalg.qr(standard, mode="r"))) / np.sqrt(len(points))
    if own_parts.min() < 1e-7:
        name = names[int(np.argmax(own_parts < 1e-7))]
        raise InputError(f"column {name!r} follows from the columns before it; leave it out")


def ordinary_rows(points: Floats) -> Bools:
    """False for the wild few, such as a typing slip or a 9999 for "unknown", that would bend A."""
    middle = np.median(points, axis=0)
    widths = np.quantile(np.abs(points - middle), _CORE, axis=0)
    standard = (points - middle) / widths
    distances = np.sum(standard**2, axis=1)
    ordinary = distances <= np.quantile(distances, _CORE)
    for attempt in range(_MOST_ATTEMPTS):
        core = standard[ordinary]
        _, spreads, axes = np.linalg.svd(core - core.mean(axis=0), full_matrices=False)
        if spreads[-1] <= 1e-9 * spreads[0]:
            return np.ones(len(points), bool)
        distances = np.sum(((standard - core.mean(axis=0)) @ axes.T / spreads) ** 2, axis=1)
        # First the core settles. Then it grows, so that the far end of a fast flow joins it.
        reach = np.quantile(distances, _CORE) if attempt < 2 else _WILD**2 / len(core)
        ordinary = distances <= reach
        if ordinary.sum() == len(core) and attempt >= 2:
            break
    return ordinary


def checked_start(start: ArrayLike, names: Sequence[str]) -> Floats:
    values = numbers(start, "the start")
    if values.shape != (len(names),) or not np.all(np.abs(values) < _LARGEST):
        raise InputError(f"the start needs one finite number for each of: {', '.join(names)}")
    return values


def checked_ages(ages: ArrayLike, usable: Bools) -> Floats:
    values = numbers(ages, "the known ages")
    if values.shape != usable.shape:
        raise InputError(f"the known ages need {len(usable)} entries, with NaN where unknown")
    if np.any((values < 0) | (values > _LARGEST)):
        raise InputError("a known age is negative or infinite; leave unknown ages blank")
    if not np.any(values[usable] > 0):
        raise InputError("the known ages set no rate: a usable row needs an age above 0")
    return values[usable]
