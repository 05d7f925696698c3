"""What a simulated rover is made of, and some ready-made ones."""

import math
from dataclasses import dataclass

import numpy as np

from hybrid_model_learning.errors import InputError, not_found

GRAVITY = 9.81

_AXLE_NAMES = {
    1: ("drive",),
    2: ("front", "rear"),
    3: ("front", "middle", "rear"),
    4: ("front", "second", "third", "rear"),
}
_POSITIVE = (
    *("mass", "wheel_radius", "track", "top_speed", "acceleration", "voltage", "pull"),
    *("rotor_inertia", "bandwidth", "rate", "encoder_counts", "current_bits"),
)


@dataclass(frozen=True)
class Rover:
    """A skid-steer rover. Forces are given as fractions of the weight on one wheel."""

    # Body
    axles: int = 3
    mass: float = 60.0  # kg
    wheel_radius: float = 0.13  # m
    track: float = 0.6  # m between the sides
    top_speed: float = 1.0  # m/s
    acceleration: float = 0.8  # m/s², the most that the seeded drive asks for

    # Motors and gears
    voltage: float = 24.0  # V
    pull: float = 1.2  # force at the current limit
    rotor_inertia: float = 0.3  # as a fraction of the wheel's share of the body's
    gear_friction: float = 0.03
    viscous_friction: float = 0.03  # at top speed
    stiction: float = 1.3  # breakaway over sliding friction
    wheel_spread: float = 0.04  # deviation of friction and weight between wheels

    # Speed control
    bandwidth: float = 15.0  # rad/s
    feed_forward: float = 0.0  # share of the expected friction and inertia supplied open loop
    integral_leak: float = 0.0  # 1/s, while the command is zero

    # Ground
    rolling_resistance: float = 0.09
    roughness: float = 0.012  # deviation of the force from bumps
    slope: float = 3.0  # degrees, root mean square
    scrub: float = 0.2  # force that resists a point turn
    skid_friction: float = 0.4  # force to haul a locked wheel
    load_transfer: float = 1.0  # share of a locked or slipping wheel's load that the others take

    # Telemetry
    rate: float = 50.0  # Hz
    encoder_counts: int = 16384  # per turn of the wheel
    current_bits: int = 10  # over both signs of the current limit
    current_noise: float = 0.004  # deviation, as a fraction of the current limit
    velocity_noise: float = 0.002  # deviation, as a fraction of the speed
    jitter: float = 0.03  # deviation of the stamps, in periods
    lost: float = 0.003  # chance that a message starts a short dropout
    spikes: float = 0.0005  # chance of a wild current reading; a fifth of that for velocity
    mirrored: bool = False  # the right wheels count forward as negative
    unsigned_current: bool = False

    def __post_init__(self) -> None:
        if self.axles not in _AXLE_NAMES:
            raise InputError(f"a rover has 1 to {len(_AXLE_NAMES)} axles, not {self.axles}")
        for name, value in vars(self).items():
            if not 0 <= value < math.inf or (value == 0 and name in _POSITIVE):
                least = "above zero" if name in _POSITIVE else "zero or more"
                raise InputError(f"a rover's {name} must be finite and {least}, not {value}")

    @property
    def names(self) -> tuple[str, ...]:
        """The left wheels from front to rear, then the right ones."""
        axles = _AXLE_NAMES[self.axles]
        return tuple(f"{side}_{axle}_wheel_joint" for side in ("left", "right") for axle in axles)

    @property
    def wheels(self) -> int:
        return 2 * self.axles

    @property
    def period(self) -> float:
        return 1 / self.rate

    @property
    def top_wheel_speed(self) -> float:
        return self.top_speed / self.wheel_radius

    @property
    def weight_torque(self) -> float:
        """The torque, in N m, of a force equal to the weight on one wheel."""
        return self.mass * GRAVITY / self.wheels * self.wheel_radius

    @property
    def torque_constant(self) -> float:
        """In N m/A at the wheel, for a motor that runs free at 1.35 times the top speed."""
        return self.voltage / (1.35 * self.top_wheel_speed)

    @property
    def current_limit(self) -> float:
        return self.pull * self.weight_torque / self.torque_constant

    @property
    def resistance(self) -> float:
        """In ohms, for a motor that would draw three times the limit if nothing held it back."""
        return self.voltage / (3 * self.current_limit)


ROVERS = {
    "default": Rover(),
    "small": Rover(
        axles=2, mass=6.5, wheel_radius=0.06, track=0.35, top_speed=0.4, acceleration=0.5,
        voltage=12.0, gear_friction=0.045, rotor_inertia=0.8, bandwidth=10.0, rate=20.0,
        encoder_counts=3500, current_bits=9, current_noise=0.006, integral_leak=0.5,
    ),
    "heavy": Rover(
        axles=4, mass=400.0, wheel_radius=0.3, track=1.4, top_speed=1.5, acceleration=0.6,
        voltage=48.0, bandwidth=6.0, scrub=0.25, rate=10.0,
    ),
    "fast": Rover(
        axles=2, mass=17.0, wheel_radius=0.1, track=0.37, top_speed=2.0, acceleration=2.0,
        bandwidth=25.0, feed_forward=0.9, rate=200.0, jitter=0.08,
    ),
    "stiff": Rover(bandwidth=40.0, rate=100.0, encoder_counts=65536, current_bits=12),
    "soft": Rover(
        mass=25.0, wheel_radius=0.08, track=0.5, top_speed=0.6, acceleration=0.4,
        bandwidth=5.0, rate=25.0,
    ),
    "mirrored": Rover(axles=2, mass=45.0, feed_forward=0.7, rate=30.0, mirrored=True),
    "unsigned": Rover(
        axles=2, mass=50.0, wheel_radius=0.165, track=0.55, integral_leak=0.3,
        unsigned_current=True,
    ),
}  # fmt: skip


def rover_named(name: str) -> Rover:
    if name not in ROVERS:
        raise not_found("rover", name, ROVERS)
    return ROVERS[name]


def random_rover(seed: int) -> Rover:
    """A plausible rover of 5 to 400 kg."""
    random = np.random.default_rng(seed)

    def between(low: float, high: float) -> float:
        return math.exp(random.uniform(math.log(low), math.log(high)))

    mass = between(5, 400)
    radius = 0.035 * mass ** (1 / 3) * between(0.8, 1.25)
    top_speed = radius * between(4, 14)
    return Rover(
        axles=int(random.choice([2, 2, 3, 3, 4])),
        mass=mass,
        wheel_radius=radius,
        track=radius * between(3.5, 6),
        top_speed=top_speed,
        acceleration=min(top_speed * between(0.5, 1.5), 2.0),
        voltage=12.0 if mass < 15 else 24.0 if mass < 120 else 48.0,
        pull=between(1.1, 1.8),
        rotor_inertia=between(0.2, 1.0),
        gear_friction=between(0.02, 0.05),
        viscous_friction=between(0.015, 0.05),
        stiction=between(1.1, 1.5),
        wheel_spread=between(0.02, 0.06),
        bandwidth=between(5, 35),
        feed_forward=float(random.choice([0, 0, 0.6, 1.0])),
        integral_leak=float(random.choice([0, 0, 0.5])),
        rolling_resistance=between(0.06, 0.13),
        roughness=between(0.006, 0.018),
        slope=between(1, 4),
        scrub=between(0.1, 0.3),
        skid_friction=between(0.3, 0.55),
        rate=float(random.choice([10, 20, 25, 30, 50, 100, 200])),
        encoder_counts=round(between(4000, 60000)),
        current_bits=int(random.integers(9, 13)),
        current_noise=between(0.002, 0.007),
        velocity_noise=between(0.001, 0.006),
        jitter=between(0.01, 0.08),
        lost=between(0.001, 0.01),
        spikes=between(0.0001, 0.001),
        mirrored=bool(random.random() < 0.25),
        unsigned_current=bool(random.random() < 0.2),
    )
