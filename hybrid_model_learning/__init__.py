"""Learns the modes of a rover's wheels, or of any switching system. See `learn`."""

from importlib import import_module
from typing import Any

# Names are imported on first use, so that `hml --help` and the nodes load only what they need.
_HOMES = {
    "learn": "api",
    "estimate": "api",
    "predict": "api",
    "Prediction": "pipeline.prediction",
    "ask": "api",
    "Answer": "queries.answers",
    "Question": "pipeline.questions",
    "Result": "api",
    "Model": "pipeline.models",
    "load_model": "pipeline.model_file",
    "save_model": "pipeline.model_file",
    "LiveModel": "pipeline.live",
    "simulate": "simulation.scenarios:simulate_rover",
    "learn_unordered": "unordered",
    "InputError": "errors",
    "Automaton": "model.automaton",
    "automaton": "model.automaton",
    "sample": "model.sampling",
    "series": "model.series",
    "filter_modes": "inference.passes",
    "smooth_modes": "inference.passes",
    "k_best": "inference.kbest",
    "k_best_smooth": "inference.kbest",
    "most_probable_modes": "inference.kbest",
    "Tracker": "inference.tracker",
    "fit_em": "learning.em",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, _, original = _HOMES[name].partition(":")
    return getattr(import_module(f"{__name__}.{module}"), original or name)


def __dir__() -> list[str]:
    return __all__
