"""`predict`: every output from the inputs alone, and how well that matches what was measured."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.files import staged
from hybrid_model_learning.inference.free_run import BAND, RUNAWAY, free_run, held_values
from hybrid_model_learning.model.predictor import Predictor
from hybrid_model_learning.pipeline.array_logs import Signals, array_sources
from hybrid_model_learning.pipeline.input_logs import read_inputs
from hybrid_model_learning.pipeline.learning import join_recordings
from hybrid_model_learning.pipeline.model_file import load_model
from hybrid_model_learning.pipeline.models import Model, Subsystem, scaled_signals
from hybrid_model_learning.pipeline.wheel_prediction import predict_wheels
from hybrid_model_learning.settings.predict import PredictSettings
from hybrid_model_learning.telemetry.recording import Recording, why_dead


class Output(NamedTuple):
    """In the log's units."""

    mean: Floats
    low: Floats
    high: Floats
    measured: Floats

    def fit(self) -> dict[str, float]:
        """Empty if there is nothing to compare with."""
        rows = np.isfinite(self.measured + self.mean)
        mean, low, high, measured = (each[rows] for each in self)
        if not measured.any():
            return {}
        error, spread = np.sqrt(np.mean((measured - mean) ** 2)), measured.std()
        inside = np.mean((low <= measured) & (measured <= high))
        fit = {"fit": 1 - error / spread} if np.ptp(measured) else {}
        return {k: float(v) for k, v in (fit | {"rmse": error, "in_band": inside}).items()}


@dataclass(frozen=True, repr=False)
class Prediction:
    time: Floats
    outputs: dict[str, Output]
    by: dict[str, str]  # for each output: "automaton" or "predictor"
    warnings: tuple[str, ...] = ()

    @property
    def mean(self) -> Floats:
        """(samples,) or (samples, outputs), as are `low` and `high`."""
        return self._stacked("mean")

    @property
    def low(self) -> Floats:
        return self._stacked("low")

    @property
    def high(self) -> Floats:
        return self._stacked("high")

    @cached_property
    def summary(self) -> dict[str, Any]:
        """As `prediction.json`."""
        fits = {
            name: {"by": self.by[name], **output.fit()} for name, output in self.outputs.items()
        }
        return {"band": BAND, "outputs": fits, "warnings": list(self.warnings)}

    def lines(self) -> list[str]:
        lines, width = [], max(map(len, self.outputs))
        for name, fit in self.summary["outputs"].items():
            words = "predicted; no measurement to compare with"
            if "rmse" in fit:
                words = (
                    f"RMS error {fit['rmse']:.3g}, {fit['in_band']:.0%} within the {BAND:.0%} band"
                )
            share = f"fit {100 * fit['fit']:.3g}%, " if "fit" in fit else ""
            lines.append(f"{name:<{width}}  {share}{words} (by its {fit['by']})")
        return lines

    def save(self, folder: Path | str) -> None:
        from hybrid_model_learning.telemetry.tables import write_table

        named = [(name, output.mean) for name, output in self.outputs.items()]
        for name, output in self.outputs.items():
            named += [(f"{name}_low", output.low), (f"{name}_high", output.high)]
        columns: dict[str, Floats] = {}
        for name, values in [("time", self.time), *named]:
            while name.casefold() in map(str.casefold, columns):
                name += "_"
            columns[name] = values
        with staged(Path(folder)) as scratch:
            write_table(scratch / "prediction.csv", columns)
            text = json.dumps(self.summary, indent=2, allow_nan=False) + "\n"
            (scratch / "prediction.json").write_text(text, encoding="utf-8")

    def __repr__(self) -> str:
        return "\n".join(self.lines())

    def _stacked(self, part: str) -> Floats:
        columns = [getattr(output, part) for output in self.outputs.values()]
        return columns[0] if len(columns) == 1 else np.column_stack(columns)


def run_predict(settings: PredictSettings) -> Prediction:
    model = load_model(settings.model)
    prediction = predict_recording(
        model,
        read_inputs(settings, model, _outputs(model)),
        settings.seed,
        automaton=settings.automaton,
    )
    prediction.save(settings.out)
    return prediction


def predict_arrays(model: Model, given: dict[str, Signals], period: float, seed: int) -> Prediction:
    """`given` maps each role to its arrays, as for `array_sources`, but may lack the outputs."""
    effect, cause = ("current", "velocity") if model.wheels else ("outputs", "inputs")
    if given[effect] is None and given[cause] is not None:
        causes = array_sources({"outputs": given[cause]}, period, None).logs
        lengths = [len(log.recording.time) for log in causes]
        given = given | {effect: [np.full((n, len(_outputs(model))), np.nan) for n in lengths]}
    logs = array_sources(given, period, model).logs
    return predict_recording(model, join_recordings([log.recording for log in logs]), seed)


def _outputs(model: Model) -> list[str]:
    each = [subsystem.signals for subsystem in model.subsystems.values()]
    return [signal for one in each for signal in (one.current, *one.outputs) if signal]


def predict_recording(
    model: Model, recording: Recording, seed: int = 0, *, automaton: bool = False
) -> Prediction:
    """With `automaton`, the outputs' predictors are not used."""
    if not recording.arrived.any():
        raise InputError("there are no samples")
    columns = dict(zip(recording.signals, recording.values.T, strict=True))
    for wheel in model.wheels.values():
        if np.isnan(columns[str(wheel.velocity)]).all():
            raise InputError(str(why_dead(str(wheel.velocity), columns[str(wheel.velocity)])))
    found: dict[str, tuple[Floats, ...]] = {}
    by = dict.fromkeys(_outputs(model), "automaton")
    for name, run in predict_wheels(model, recording):
        current = str(model.wheels[name].current)
        signed = model.drivetrain and model.drivetrain.wheels[name].current_sign
        measured = columns[current] if signed else np.abs(columns[current])
        found[current] = (*(each[:, 0] for each in run), measured)
    for system in (each for each in model.subsystems.values() if not each.signals.is_wheel):
        signals = scaled_signals(system.signals, recording.signals, recording.values)
        predictors = {} if automaton else system.predictors
        runs = _system_runs(system, predictors, signals, recording.bounds, seed)
        for output, parts in runs.items():
            mean, *band = (each / system.signals.scales.get(output, 1.0) for each in parts)
            found[output] = (mean, *np.sort(band, axis=0), columns[output])
        by |= dict.fromkeys(predictors, "predictor")
    outputs = {
        name: Output(*(each[recording.arrived] for each in found[name])) for name in _outputs(model)
    }
    unstable = [
        f"{name} runs away: the model is unstable on these inputs"
        for name, output in outputs.items()
        if (np.abs([output.low, output.high]) > np.sqrt(RUNAWAY)).any()
    ]
    return Prediction(
        recording.time[recording.arrived], outputs, by, (*recording.warnings, *unstable)
    )


def _system_runs(
    system: Subsystem,
    predictors: Mapping[str, Predictor],
    signals: Mapping[str, Floats],
    bounds: Ints,
    seed: int,
) -> dict[str, tuple[Floats, ...]]:
    """Each output's mean and band."""
    outputs, runs = system.signals.outputs, {}
    if set(outputs) - set(predictors):
        run = free_run(system.automaton, system.features, signals, bounds, seed=seed)
        runs = {name: tuple(each[:, i] for each in run) for i, name in enumerate(outputs)}
    for name, predictor in predictors.items():
        inputs = {u: held_values(u, signals[u], bounds) for u in dict(predictor.inputs)}
        mean = np.nan_to_num(predictor.run(inputs, bounds), nan=RUNAWAY).clip(-RUNAWAY, RUNAWAY)
        runs[name] = mean, mean - predictor.band, mean + predictor.band
    return runs
