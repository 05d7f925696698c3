"""The CPU time to choose 100 questions in a million samples, in smoothing passes."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

import hybrid_model_learning as hml
from hybrid_model_learning.inference.passes import smooth_modes
from hybrid_model_learning.model.automaton import Automaton
from hybrid_model_learning.model.features import Feature
from hybrid_model_learning.pipeline.array_logs import array_sources
from hybrid_model_learning.pipeline.models import Model, Subsystem
from hybrid_model_learning.pipeline.questions import choose_questions
from hybrid_model_learning.settings.logs import SubsystemSignals
from hybrid_model_learning.simulation.systems import hidden_system, thesis_wheel, white_noise_run

SAMPLES, DRAWN, QUESTIONS = 1_000_000, 50_000, 100


def seconds(*jobs: Callable[[], object]) -> list[float]:
    """Each one's least of three, taking turns."""
    times = np.empty((3, len(jobs)))
    for turn, job in np.ndindex(times.shape):
        began = time.process_time()
        jobs[job]()
        times[turn, job] = time.process_time() - began
    return times.min(axis=0).tolist()


def system(truth: Automaton, deviation: float) -> tuple[Model, dict[str, Any]]:
    run = white_noise_run(truth, DRAWN, 0, deviation)
    signals = SubsystemSignals(outputs=truth.outputs, inputs=truth.inputs)
    subsystem = Subsystem(signals, truth, {name: Feature(name) for name in truth.inputs})
    return Model({"system": subsystem}, 1.0), {"outputs": run.outputs, "inputs": run.inputs}


def rover() -> tuple[Model, dict[str, Any]]:
    run = hml.simulate("mixed", duration=DRAWN * 0.02)
    signals = {"current": run.current, "velocity": run.velocity}
    return hml.learn(**signals, period=run.period).model, signals


def compare(title: str, model: Model, signals: dict[str, Any]) -> None:
    """Both start from the recording, so both compute the model's features."""
    repeated = {role: np.tile(each, (SAMPLES // DRAWN, 1)) for role, each in signals.items()}
    recording = array_sources(repeated, model.period or 1.0, model).logs[0].recording

    def smooth() -> None:
        for data in model.data(recording):
            smooth_modes(model.subsystems[data.name].automaton, data.series)

    one, choice = seconds(smooth, lambda: choose_questions(model, recording, (), QUESTIONS))
    print(f"{title:30}{one:9.3f} s{choice:9.3f} s{choice / one:8.2f}")


def main() -> None:
    print(f"{'':30}{'one pass':>11}{'choosing':>11}  passes")
    compare("thesis wheel", *system(thesis_wheel(), 2.0))
    compare("3 modes, 4 states, 2 outputs", *system(hidden_system(0), 1.0))
    compare("six wheels", *rover())


if __name__ == "__main__":
    main()
