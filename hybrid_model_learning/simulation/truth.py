"""Each wheel's true mode: what a fault makes measurable, not whether it is present."""

import numpy as np

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.simulation.physics import Conditions, Motion
from hybrid_model_learning.simulation.rovers import Rover
from hybrid_model_learning.wheels.kinds import KINDS

STILL = 0.01  # of the top speed
_DRIVEN_HARD = 0.5  # of the current limit: more than parking on a slope takes
_AT_LIMIT = 0.95


def true_modes(rover: Rover, commands: Floats, conditions: Conditions, motion: Motion) -> Ints:
    """Indices into KINDS, as samples × wheels. The first rule that holds decides."""
    still = np.abs(motion.speed) < STILL * rover.top_wheel_speed
    commanded = np.abs(commands) >= STILL * rover.top_wheel_speed
    effort = np.abs(motion.current) / rover.current_limit
    loaded = (conditions.binding > 0) | (conditions.sinking > 0)
    # A loaded wheel that has yet to break away is not idle once a healthy one would have.
    breakaway = rover.stiction * (rover.gear_friction + rover.rolling_resistance) / rover.pull
    straining = loaded & commanded & (commands * motion.current > 0) & (effort > breakaway)
    rules = [
        ("stalled", conditions.locked & (commanded | (effort > _DRIVEN_HARD))),
        ("stalled", (motion.speed == 0) & loaded & (effort > _AT_LIMIT)),
        ("idle", still & ~straining),
        ("high_load", conditions.binding > 0),
        ("low_load", conditions.contact < 1),
        ("high_load", conditions.sinking > 0),
    ]
    kinds = [np.int8(KINDS.index(kind)) for kind, _ in rules]
    return np.select([holds for _, holds in rules], kinds, np.int8(KINDS.index("nominal")))
