"""`model.yaml`: checked on load, and written atomically."""

import hashlib
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from pydantic import Field

from hybrid_model_learning.errors import InputError, not_found
from hybrid_model_learning.files import write_atomically
from hybrid_model_learning.inference.novelty import Novelty
from hybrid_model_learning.learning.constraints import constraints_document, constraints_from
from hybrid_model_learning.model.automaton import UNKNOWN
from hybrid_model_learning.model.document import automaton_document, automaton_from
from hybrid_model_learning.model.features import MOST_LAG, Feature
from hybrid_model_learning.model.predictor import Predictor
from hybrid_model_learning.pipeline.models import FitRecord, Model, Subsystem
from hybrid_model_learning.settings.base import Settings, checked
from hybrid_model_learning.settings.logs import MOST_SUBSYSTEMS, SubsystemSignals
from hybrid_model_learning.telemetry.documents import parse_yaml, read_yaml
from hybrid_model_learning.wheels.balance import INPUTS
from hybrid_model_learning.wheels.drivetrain import Drivetrain
from hybrid_model_learning.wheels.kinds import KINDS

FORMAT = 1


class _UnknownEntry(Settings):
    misfit: float = Field(default=Novelty().misfit, gt=0)
    samples: int = Field(default=Novelty().samples, ge=1, le=1_000_000)


class _SubsystemEntry(Settings):
    signals: SubsystemSignals
    features: dict[str, Feature] | None = None
    held: tuple[str, ...] = ()
    kinds: dict[str, str] = Field({})
    automaton: dict[str, Any]
    constraints: dict[str, Any] | None = None
    predictors: dict[str, Predictor] = Field({})
    unknown: _UnknownEntry = _UnknownEntry()
    learned: FitRecord = FitRecord()


class _ModelEntry(Settings):
    format: int
    period: float | None = Field(None, gt=0)
    drivetrain: Drivetrain | None = None
    subsystems: dict[str, _SubsystemEntry] = Field(min_length=1, max_length=MOST_SUBSYSTEMS)


def save_model(model: Model, path: Path | str) -> None:
    write_atomically(Path(path), model_text(model))


def load_model(path: Path | str) -> Model:
    """`path` is a model file, or a folder of results that holds one."""
    path = Path(path) / "model.yaml" if Path(path).is_dir() else Path(path)
    return _model_from(read_yaml(path), str(path))


def parse_model(text: str, source: str = "the model") -> Model:
    return _model_from(parse_yaml(text, source), source)


def model_id(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def model_text(model: Model) -> str:
    document: dict[str, Any] = {"format": FORMAT, "period": model.period}
    if model.drivetrain:
        document["drivetrain"] = asdict(model.drivetrain)
    document["subsystems"] = {name: _entry(each) for name, each in model.subsystems.items()}
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    options: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "width": 100}
    return yaml.dump(_plain(document), Dumper=dumper, default_flow_style=None, **options)


def _entry(subsystem: Subsystem) -> dict[str, Any]:
    entry = {
        "signals": subsystem.signals.model_dump(exclude_defaults=True),
        "features": {name: asdict(feature) for name, feature in subsystem.features.items()},
        "held": subsystem.held,
        "kinds": dict(subsystem.kinds),
        "automaton": automaton_document(subsystem.automaton),
        "constraints": constraints_document(subsystem.constraints),
        "predictors": {output: asdict(each) for output, each in subsystem.predictors.items()},
        "unknown": subsystem.novelty._asdict(),
        "learned": asdict(subsystem.record) | {"trace": np.round(subsystem.record.trace, 6)},
    }
    needed = () if subsystem.signals.is_wheel else ("features",)
    return {key: value for key, value in entry.items() if value or key in needed}


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _model_from(document: Any, source: str) -> Model:
    if not isinstance(document, dict) or "format" not in document:
        raise InputError(f"{source}: not a model file; it would begin with 'format: {FORMAT}'")
    if document["format"] != FORMAT:
        raise InputError(
            f"{source}: this version reads format {FORMAT}, not {document['format']!r:.40}"
        )
    entry, subsystems = checked(_ModelEntry, document, source), {}
    for name, subsystem in entry.subsystems.items():
        try:
            subsystems[name] = (_wheel if subsystem.signals.is_wheel else _system)(subsystem)
        except (InputError, OverflowError) as error:
            raise InputError(f"{source}: {name}: {error}") from None
    wheels = {name for name, each in subsystems.items() if each.signals.is_wheel}
    if wheels != set(entry.drivetrain.wheels if entry.drivetrain else ()):
        names = ", ".join(sorted(wheels)) or "none"
        raise InputError(f"{source}: drivetrain.wheels must name the wheels: {names}")
    if entry.drivetrain and entry.period not in (None, entry.drivetrain.period):
        raise InputError(f"{source}: period must equal drivetrain.period")
    period = entry.drivetrain.period if entry.drivetrain else entry.period
    return Model(subsystems, period, entry.drivetrain if wheels else None)


def _subsystem(
    entry: _SubsystemEntry, outputs: tuple[str, ...], inputs: tuple[str, ...]
) -> Subsystem:
    names = {"outputs": list(outputs), "inputs": list(inputs)}
    for key, expected in names.items():
        if entry.automaton.get(key, expected) != expected:
            raise InputError(f"the automaton's {key} must be [{', '.join(expected)}]")
    for signal in set(entry.held) - set(entry.signals.signals):
        raise not_found("signal to hold named", signal, entry.signals.signals)
    return Subsystem(
        entry.signals,
        automaton_from(entry.automaton | names),
        held=entry.held,
        novelty=Novelty(entry.unknown.misfit, entry.unknown.samples),
        record=entry.learned,
        constraints=constraints_from(entry.constraints),
    )


def _wheel(entry: _SubsystemEntry) -> Subsystem:
    wheel = _subsystem(entry, ("current",), INPUTS)
    if wheel.constraints:
        raise InputError(
            "a wheel takes no constraints; use --output and --input for a model that does"
        )
    usual = {UNKNOWN: "stalled"} | entry.kinds
    kinds = {mode: usual.get(mode, mode) for mode in wheel.automaton.modes}
    for mode, kind in kinds.items():
        if kind not in KINDS:
            raise InputError(f"kinds: mode {mode!r} needs one of {', '.join(KINDS)}")
    return replace(wheel, kinds=kinds)


def _system(entry: _SubsystemEntry) -> Subsystem:
    signals, features = entry.signals, entry.features
    if features is None:
        features = {signal: Feature(signal) for signal in signals.inputs}
    for name, feature in features.items():
        if feature.signal not in signals.signals:
            raise not_found(
                f"signal for the feature {name!r} named", feature.signal, signals.signals
            )
        if not 0 <= feature.lag <= MOST_LAG:
            raise InputError(f"the feature {name!r} needs a lag of 0 to {MOST_LAG}")
    for output, predictor in entry.predictors.items():
        if output not in signals.outputs or dict(predictor.inputs).keys() - set(signals.inputs):
            raise InputError(f"the predictor of {output!r} must lead from the inputs to an output")
    order = entry.automaton.get("inputs")
    if isinstance(order, list) and sorted(map(str, order)) == sorted(features):
        features = {str(name): features[str(name)] for name in order}  # Editors sort keys.
    system = _subsystem(entry, signals.outputs, tuple(features))
    return replace(system, features=features, predictors=entry.predictors)
