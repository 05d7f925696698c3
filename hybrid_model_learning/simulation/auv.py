"""The heave and pitch of a small torpedo-shaped AUV at a steady speed. The numbers are ours."""

import numpy as np
from scipy.linalg import expm

from hybrid_model_learning.model.automaton import Automaton, automaton
from hybrid_model_learning.model.series import Series, series

PERIOD = 0.5  # s
SPEED = 1.5  # m/s
_LEG = 60  # samples between changes of the commanded depth
_DEPTH_GAIN, _PITCH_GAIN, _DITHER = 0.1, 0.6, 0.05  # rad/m, rad/rad and rad of stern plane


def auv() -> Automaton:
    """Depth is positive down, and pitch nose up. Units are metres, radians and seconds."""
    rates = np.zeros((5, 5))
    rates[:4] = [
        # heave, pitch rate, pitch, depth, stern plane
        [-0.6, 0.35, 0.02, 0.0, -0.12],  # cross-flow drag, and the turn's centripetal force
        [0.45, -0.9, -0.35, 0.0, -0.6],  # the Munk moment, damping and the righting moment
        [0.0, 1.0, 0.0, 0.0, 0.0],
        [1.0, 0.0, -SPEED, 0.0, 0.0],
    ]
    held = expm(PERIOD * rates)
    return automaton(
        A=held[:4, :4],
        B=held[:4, 4:],
        Q=np.diag(np.square([0.02, 0.01, 0.002, 0.005])),
        C=np.eye(4)[2:],
        R=np.diag(np.square([0.01, 0.05])),
        initial_covariance=1e-6 * np.eye(4),
        regime_modes=["cruise"],
        states=["heave", "pitch_rate", "true_pitch", "true_depth"],
        outputs=["pitch", "depth"],
        inputs=["stern_plane"],
    )


def auv_dive(samples: int, seed: int) -> Series:
    """An autopilot flies to random depths, with a dither on the plane to excite the dynamics."""
    model, random = auv(), np.random.default_rng(seed)
    w, v = (random.normal(size=(samples, len(S))) @ np.sqrt(S) for S in (model.Q[0], model.R[0]))
    commands = random.uniform(-2, 2, samples // _LEG + 1).repeat(_LEG)
    u, y = random.normal(0, _DITHER, (samples, 1)), np.zeros((samples + 1, 2))
    x = np.zeros(4)
    for k in range(samples):
        pitch, depth = y[k]
        u[k] += _PITCH_GAIN * pitch + _DEPTH_GAIN * (commands[k] - depth)
        x = model.A[0] @ x + model.B[0] @ u[k] + w[k]
        y[k + 1] = model.C[0] @ x + v[k]
    return series(y[1:], u)
