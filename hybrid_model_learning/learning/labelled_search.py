"""Learning a system from scratch, with as many labels as there are.

There are two ways. Names may claim the modes that the signals show by themselves; or, where
stretches are labelled, each name gets a model of its own. The one that predicts labels better wins.
"""

import math
import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.learning.em import noise_floors
from hybrid_model_learning.learning.labelled import check_room, fit_answered, is_complete
from hybrid_model_learning.learning.labelled_classes import Classes, Form
from hybrid_model_learning.learning.labelled_regimes import fit_with_prior, imagined_samples
from hybrid_model_learning.learning.labelled_trials import balanced, credit, folds_of
from hybrid_model_learning.learning.systems import SystemFit, learn_system
from hybrid_model_learning.model.features import feature_series
from hybrid_model_learning.model.guards import Guard
from hybrid_model_learning.queries.answers import Answered

_LEAST_ROWS = 30  # in labelled stretches, for each name
_CLEAR_GAIN = 0.1  # of accuracy from several regimes a mode, which one linear model cannot match
_HANDICAP = 0.01  # of accuracy, which the plainer model of claimed modes may lack


def learn_labelled(
    said: Answered,
    signals: Mapping[str, Floats],
    bounds: Ints,
    outputs: tuple[str, ...],
    inputs: tuple[str, ...],
    *,
    modes: int | None = None,
    states: int | None = None,
    guards: Sequence[Guard] | None = None,
    seed: int = 0,
    time_budget: float | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> SystemFit:
    """As `learn_system`, which it is where nothing is `said`."""
    check_room(said, modes)
    deadline = time.monotonic() + (time_budget or math.inf)

    def search(modes: int | None) -> SystemFit:
        left = time_budget and max(deadline - time.monotonic(), 1e-3)
        return learn_system(
            signals, bounds, outputs, inputs, modes=modes, states=states, guards=guards,
            seed=seed, time_budget=left, progress=progress,
        )  # fmt: skip

    if not said.names:
        return search(modes)
    plain = feature_series(signals, outputs, {}, bounds)
    complete, names = is_complete(said, plain), len(said.names)

    def claimed() -> SystemFit:
        found = search(names if complete else modes)
        if len(found.model.modes) < names:
            found = search(names)
        data = feature_series(signals, outputs, found.features, bounds)
        fit = fit_answered(found.model, data, said, modes=modes, settled=False)
        return SystemFit(fit.model, found.features, *fit[1:4], found.runners_up)

    paired = (said.codes[1:] == said.codes[:-1]) & (said.codes[1:] >= 0) & plain.measured[1:]
    enough = np.bincount(said.codes[1:][paired], minlength=names).min() >= _LEAST_ROWS
    if states or names < 2 or not enough or not (complete or modes in (None, names)):
        return claimed()

    classes, folds = Classes(signals, bounds, outputs, inputs, said), folds_of(said, bounds)
    form, scores = classes.search(folds, deadline - (time_budget or 0) / 2, progress)
    single = max(score for tried, score in scores.items() if not tried.doublings)
    notes = [f"one regime a mode: {single:.1%} of held-out labels, against {scores[form]:.1%}"]
    if not (complete and scores[form] > single + _CLEAR_GAIN):
        found = claimed()
        data = feature_series(signals, outputs, found.features, bounds)
        score = balanced([credit(found.model, data, said, fold.test) for fold in folds])
        if score >= scores[form] - _HANDICAP:
            note = f"a model for each name, with {form}: {scores[form]:.1%}, against {score:.1%}"
            return found._replace(runners_up=(note, *found.runners_up))
        notes = [f"naming the modes found without labels: {score:.1%}, against {scores[form]:.1%}"]
    progress(f"fitting {form}")
    return _fitted(classes, form, guards)._replace(runners_up=tuple(notes))


def _fitted(classes: Classes, form: Form, guards: Sequence[Guard] | None) -> SystemFit:
    model, features = classes.fit(form)
    data = feature_series(classes.signals, classes.outputs, features, classes.bounds)
    data = classes.said.given(data, model.modes, {})
    model, prior = model.with_guards(guards or ()), imagined_samples(data)
    fit = fit_with_prior(model, data, prior, noise_floors(data), switching=bool(guards))
    return SystemFit(fit.model, features, *fit[1:4], ())
