"""The linear switching systems of the papers and the benchmarks."""

import numpy as np

from hybrid_model_learning.model.automaton import Automaton, automaton, sticky_transitions
from hybrid_model_learning.model.guards import Guard
from hybrid_model_learning.model.sampling import Sample, sample

THESIS_INPUT_DEVIATION = 2.0


def thesis_wheel(threshold: float = 0.0) -> Automaton:
    """The sticking wheel of Gil's equations 2.22 and 2.23. The noise levels are ours."""
    return automaton(
        A=[[[-0.0044, -0.0203], [0.0366, 0.1665]], [[-0.0032, -0.0142], [0.0256, 0.1106]]],
        B=[[[0.92], [0.81]], [[0.93], [0.71]]],
        Q=0.001 * np.eye(2),
        C=[[0.0, 1.0]],
        R=[[0.001]],
        initial_covariance=0.001 * np.eye(2),
        transitions=[[[0.9, 0.1], [0.2, 0.8]], [[0.5, 0.5], [0.1, 0.9]]],
        guards=[Guard("velocity", threshold)],
        regime_modes=["rolling", "stuck"],
        states=["current", "speed"],
        outputs=["velocity"],
        inputs=["voltage"],
    )


def hidden_system(
    seed: int, *, modes: int = 3, states: int = 4, outputs: int = 2, noise: float = 0.1
) -> Automaton:
    """Random damped rotations with one input, seen through one shared random C."""
    random = np.random.default_rng([seed, modes, states])
    rotations = np.linalg.qr(random.normal(size=(modes, states, states)))[0]
    rotations[:, :, 0] *= np.linalg.det(rotations)[:, None]
    return automaton(
        A=random.uniform(0.85, 0.95, (modes, 1, 1)) * rotations,
        B=random.normal(size=(modes, states, 1)),
        Q=0.05 * np.eye(states),
        C=random.normal(size=(outputs, states)),
        R=noise * np.eye(outputs),
        transitions=sticky_transitions(modes, 0.98),
    )


def white_noise_run(model: Automaton, samples: int, seed: int, deviation: float = 1.0) -> Sample:
    inputs = np.random.default_rng([seed, 1]).normal(0, deviation, (samples, len(model.inputs)))
    return sample(model, inputs, seed=seed)
