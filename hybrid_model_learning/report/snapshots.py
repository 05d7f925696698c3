"""The report of `hml unordered`: the points, coloured by age, and the learned flow."""

from collections.abc import Sequence
from importlib.resources import files
from itertools import combinations
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, StrictUndefined

from hybrid_model_learning.arrays import Floats
from hybrid_model_learning.unordered import SnapshotDynamics

_MOST_DOTS, _MOST_ARROWS, _MOST_AXES = 1500, 60, 4
_SIDE, _ARROW = 300.0, 14.0  # Pixels.
# Young to old, falling in lightness, so that the order shows without colour vision too.
_RAMP = np.array([[245, 190, 40], [70, 175, 110], [40, 115, 160], [65, 30, 110]])

_RATES = {
    "known ages": "fixed by the known ages. A is for one unit of them.",
    "oldest age": "fixed by the oldest age that was given. A is for one unit of it.",
    "whole steps": "the points bunch at evenly spaced ages, and A is for one such step.",
    "unknown": "snapshots cannot tell it, and any power of A fits as well. Ages count steps of "
    "this A. Fix it with --max-age or --age.",
}
_DIRECTIONS = {
    "known ages": "fixed by the known ages.",
    "known start": "fixed by the known start.",
    "growing spread": "inferred, not known: the points spread out this way, as noise from a "
    "common start would. Fix it with --start or --age.",
    "unknown": "these snapshots cannot tell it, and the flow may run backwards. "
    "Fix it with --start or --age.",
}


class Panel(NamedTuple):
    names: tuple[str, str]
    low: Floats
    high: Floats
    dots: list[tuple[Floats, str]]
    arrows: Floats  # [arrow, x1 y1 x2 y2]
    path: Floats


def about_time(result: SnapshotDynamics) -> tuple[str, str]:
    return (
        f"Rate of time: {_RATES[result.rate]}",
        f"Direction of time: {_DIRECTIONS[result.direction]}",
    )


def render_report(
    title: str, names: Sequence[str], points: Floats, result: SnapshotDynamics
) -> str:
    used = np.flatnonzero(np.isfinite(result.ages))
    rows = np.random.default_rng(0).permutation(used)[:_MOST_DOTS]
    shown, ages, path = points[rows], result.ages[rows], result.path
    velocities, axes = shown @ result.generator.T, list(names[:_MOST_AXES])
    colours = _colours((ages - ages.min()) / (np.ptp(ages) or 1.0))
    if len(names) == 1:  # A lone coordinate is drawn against age.
        axes, shown = ["age", *axes], np.column_stack([ages, shown])
        velocities, path = np.column_stack([np.ones(len(rows)), velocities]), np.empty((0, 2))
    if not result.dynamics_found:
        velocities, path, colours = velocities[:0], path[:0], ["#778"] * len(rows)
    panels = [
        _panel(
            (axes[i], axes[j]), shown[:, [i, j]], velocities[:, [i, j]], path[:, [i, j]], colours
        )
        for i, j in combinations(range(len(axes)), 2)
    ]
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = files("hybrid_model_learning.report").joinpath("snapshots.html").read_text("utf-8")
    return environment.from_string(template).render(
        title=title,
        names=names,
        result=result,
        about_time=about_time(result),
        panels=panels,
        side=_SIDE,
        ramp=_colours(np.linspace(0, 1, len(_RAMP))),
        ages=(ages.min(), ages.max()),
        used=len(used),
        drawn=len(rows),
        most_axes=_MOST_AXES,
    )


def _panel(
    names: tuple[str, str], points: Floats, velocities: Floats, path: Floats, colours: list[str]
) -> Panel:
    low, high = points.min(axis=0), points.max(axis=0)
    scale = np.array([1, -1]) * 0.9 * _SIDE / np.where(high > low, high - low, 1.0)

    def placed(places: Floats) -> Floats:
        return ((places - (low + high) / 2) * scale + _SIDE / 2).round(1)

    headings = velocities[:_MOST_ARROWS] * scale
    lengths = np.linalg.norm(headings, axis=1, keepdims=True)
    tails = placed(points[: len(headings)])
    heads = (tails + _ARROW * headings / np.where(lengths > 0, lengths, 1.0)).round(1)
    line = placed(path[np.all(np.abs(path - low) < 100 * (high - low), axis=1)])
    dots = list(zip(placed(points), colours, strict=True))
    return Panel(names, low, high, dots, np.hstack([tails, heads]), line)


def _colours(shares: Floats) -> list[str]:
    channels = [np.interp(shares, np.linspace(0, 1, len(_RAMP)), stops) for stops in _RAMP.T]
    return ["#" + bytes(colour).hex() for colour in np.column_stack(channels).astype(np.uint8)]
