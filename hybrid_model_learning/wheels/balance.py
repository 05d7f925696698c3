"""A wheel's torque balance, as features of all the wheels' signals.

Each row reads a short window and nothing else, so logs and streams give the same rows.
Inside, every signal is signed so that positive is the rover's forward.
"""

import math

from hybrid_model_learning.arrays import Floats, Ints
from hybrid_model_learning.compiled import lean_kernel, step
from hybrid_model_learning.inference.small import on_stack, view

# The columns of a wheel's table: the inputs, the constant, and the output.
INPUTS = ("direction", "velocity", "acceleration", "turning", "shared", "command")
DIRECTION, VELOCITY, ACCELERATION, TURNING, SHARED, COMMAND, ONE, CURRENT, COLUMNS = range(9)
# What a wheel's motion says of its mode. WAITING to UNPOWERED are still, but asked to move.
MOVING, STILL, WAITING, HELD, UNPOWERED, DRIVEN, UNMEASURED = range(7)
# The drivetrain's constants. The coefficients of the nominal balance follow them.
PERIOD, WINDOW, STILL_SPEED, TOP_SPEED, ROLLING, HARD, COUPLED, TURN_DOUBT, NOMINAL = range(9)
TERMS = 12  # direction, velocity, acceleration, and nine for turns
SIDE, FORWARD, CURRENT_SIGN, COMMAND_GAIN, GRIP = range(5)

_SPIKE = 3.0  # × the still speed: smaller steps are an encoder's counts
_TURNING = 0.1  # the sides' difference in speed over their sum
_BITE = 0.08  # the curvature at which real tyres already give half of their scrub
_NO_CURRENT, _DOUBTFUL, _OUTVOTED = 0.25, 0.4, 0.7  # × the rolling current
_CLEAR_SIGN = 0.5  # × the friction: an unsigned current that should be smaller could be either
_BRISK, _URGENT = 0.1, 0.3  # × the top speed
_SPEED, _SAMPLED_SPEED, _RESIDUAL, _MOTION = COLUMNS, COLUMNS + 1, COLUMNS + 2, COLUMNS + 3


@step
def _despiked(values: Floats, k: int, column: int, first: int, last: int, least: float) -> float:
    """The median of three, where that moves the sample by more than `least`."""
    value = values[k, column]
    before, after = values[max(k - 1, first), column], values[min(k + 1, last), column]
    median = min(max(value, min(before, after)), max(before, after))
    return median if abs(median - value) > least and math.isfinite(before + after) else value


@step
def _windowed(
    values: Floats, k: int, column: int, first: int, last: int, half: int, least: float
) -> tuple[float, float]:
    """The mean and the slope around k. The mean has the weights that the slope gives to steps."""
    weights = mean = count = offsets = squares = total = moment = 0.0
    for at in range(max(k - half, first), min(k + half, last) + 1):
        value, offset = _despiked(values, at, column, first, last, least), float(at - k)
        if math.isfinite(value):
            weight = half * (half + 1) - offset * offset
            weights, mean = weights + weight, mean + weight * value
            count, offsets, squares = count + 1, offsets + offset, squares + offset * offset
            total, moment = total + value, moment + offset * value
    spread = count * squares - offsets * offsets
    return mean / weights, (count * moment - offsets * total) / spread if spread > 0 else 0.0


@step
def _insert(ordered: Floats, count: int, value: float) -> int:
    at = count
    while at and ordered[at - 1] > value:
        ordered[at] = ordered[at - 1]
        at -= 1
    ordered[at] = value
    return count + 1


@step
def _side_motion(now: Floats, mounts: Floats, side: float, ordered: Floats) -> tuple[float, float]:
    """The speed and acceleration of a side's median wheel; of two, the faster, as one may stall."""
    count = 0
    for w in range(len(now)):
        if mounts[w, SIDE] == side and math.isfinite(now[w, VELOCITY]):
            count = _insert(ordered, count, abs(now[w, VELOCITY]))
    for w in range(len(now)):
        if count and mounts[w, SIDE] == side and abs(now[w, VELOCITY]) == ordered[count // 2]:
            return now[w, VELOCITY], now[w, ACCELERATION]
    return math.nan, 0.0


@step
def _fill_terms(
    terms: Floats, wheel: Floats, lead: float, lead_rate: float, pace: float, constants: Floats
) -> None:
    """`lead` is how much faster this wheel's side runs than the other, and `pace` their sum."""
    top, direction = constants[TOP_SPEED], wheel[DIRECTION]
    curvature = lead / (pace + 4 * constants[STILL_SPEED])
    terms[0], terms[1], terms[2] = direction, wheel[VELOCITY], wheel[ACCELERATION]
    terms[3], terms[4] = curvature, curvature * abs(curvature)
    terms[5], terms[6] = lead / (abs(lead) + 0.1 * top), lead / top
    terms[7], terms[8] = direction * abs(curvature), direction * abs(lead) / top
    biting = curvature / (abs(curvature) + _BITE)
    terms[9], terms[10], terms[11] = lead_rate / top, biting, direction * abs(biting)


@step
def _residuals(now: Floats, mounts: Floats, side: float, ordered: Floats) -> int:
    """Sorts the rolling wheels' residuals: those of a side, or all of them for a side of NaN."""
    count = 0
    for w in range(len(now)):
        if math.isfinite(now[w, _RESIDUAL]) and (math.isnan(side) or mounts[w, SIDE] == side):
            count = _insert(ordered, count, now[w, _RESIDUAL])
    return count


@step
def _shared_load(now: Floats, mounts: Floats, rolling: float, ordered: Floats) -> float:
    """The median residual. Zero breaks a tie, so that half of the wheels share nothing."""
    count = _residuals(now, mounts, math.nan, ordered)
    if count < 2:
        return 0.0
    heading = 0.0
    for w in range(len(now)):
        heading += now[w, DIRECTION] if math.isfinite(now[w, _RESIDUAL]) else 0.0
    way = math.copysign(1.0, heading)
    easy = way * max(way * ordered[1 if way > 0 else count - 2], 0.0)
    straight = count > 4 and abs(heading) == count
    if count % 2 == 0:
        count = _insert(ordered, count, 0.0)
    # Where two wheels roll far more easily than the rest, the ground is not to blame.
    median = ordered[count // 2]
    return easy if straight and way * (median - easy) > _OUTVOTED * rolling else median


@step
def _side_load(
    now: Floats, mounts: Floats, side: float, shared: float, doubtful: bool, ordered: Floats
) -> float:
    """In a turn, or while hauling a locked wheel, what a side shares is no fault either.

    The load that all share votes too. A wheel alone on its side is not judged when in doubt.
    """
    count = _residuals(now, mounts, side, ordered)
    if count < 2:
        return math.nan if doubtful else shared
    for _ in range(1 + count % 2):
        count = _insert(ordered, count, shared)
    return ordered[count // 2]


@step
def _motion(wheel: Floats, peers: float, grip: float, constants: Floats) -> int:
    """Also sets the direction in which the wheel turns, or is being driven."""
    still, top, velocity = constants[STILL_SPEED], constants[TOP_SPEED], wheel[_SAMPLED_SPEED]
    wheel[DIRECTION] = 0.0
    if math.isnan(velocity):
        return UNMEASURED
    if abs(velocity) > still:
        wheel[DIRECTION] = math.copysign(1.0, velocity)
        return MOVING
    current, asked = abs(wheel[CURRENT]), abs(wheel[COMMAND])
    if current > constants[HARD] + grip:
        wheel[DIRECTION] = math.copysign(1.0, wheel[CURRENT])
        return WAITING if wheel[_SPEED] < -_SPIKE * still else DRIVEN  # Reversing is no stall.
    if max(abs(peers), asked) < 2 * still:
        return STILL
    wheel[DIRECTION] = math.copysign(1.0, wheel[COMMAND] if asked > abs(peers) else peers)
    if current < _NO_CURRENT * constants[ROLLING] and max(abs(peers), asked) > _BRISK * top:
        return DRIVEN if abs(peers) > _URGENT * top else UNPOWERED
    return HELD if abs(peers) > _BRISK * top or asked > _URGENT * top else WAITING


@step
def _measure(
    wheel: Floats,
    values: Floats,
    columns: Ints,
    scales: Floats,
    mount: Floats,
    constants: Floats,
    k: int,
    first: int,
    last: int,
) -> None:
    half, still, scale = int(constants[WINDOW]), constants[STILL_SPEED], scales[1] * mount[FORWARD]
    spike = _SPIKE * still / abs(scale)
    velocity, slope = _windowed(values, k, columns[1], first, last, half, spike)
    wheel[VELOCITY], wheel[ACCELERATION] = scale * velocity, scale * slope / constants[PERIOD]
    # A window that holds a start or a stop blurs it, and mixes two laws of friction.
    wheel[_SPEED] = abs(scale) * (abs(velocity) - 1.5 * half * abs(slope))
    sampled = _despiked(values, k, columns[1], first, last, spike)
    blurred = wheel[_SPEED] < still < abs(wheel[VELOCITY]) and math.isfinite(sampled)
    wheel[_SAMPLED_SPEED] = scale * (sampled if blurred else velocity)
    current = scales[0] * _windowed(values, k, columns[0], first, last, half, 0.0)[0]
    current = (
        current * mount[CURRENT_SIGN] * mount[FORWARD] if mount[CURRENT_SIGN] else abs(current)
    )
    wheel[CURRENT] = current if math.isfinite(values[k, columns[0]]) else math.nan
    command = values[k, columns[2]] * scales[2] if columns[2] >= 0 else 0.0
    wheel[COMMAND] = (
        command * mount[COMMAND_GAIN] * mount[FORWARD] if math.isfinite(command) else 0.0
    )


@lean_kernel
def fill_tables(
    values: Floats,
    columns: Ints,
    scales: Floats,
    bounds: Ints,
    mounts: Floats,
    constants: Floats,
    rows: Ints,
    wheels: Ints,
    begin: int,
    end: int,
    tables: Floats,
    motions: Ints,
    loads: Floats,
    all_terms: Floats,
) -> None:
    """Fills the last four, (wheels, rows, …), for the rising `rows[begin:end]`.

    `all_terms` may be empty. `loads` holds the wheel's own load and the shared one, over nominal.
    """
    count = len(mounts)
    now, terms = on_stack((count, _MOTION + 1)), on_stack((count, TERMS))
    ordered, sequence = on_stack((count + 2,)), 0
    for row in range(begin, end):
        k = rows[row]
        while k >= bounds[sequence + 1]:
            sequence += 1
        first, last = bounds[sequence], bounds[sequence + 1] - 1
        for w in range(count):
            _measure(now[w], values, columns[w], scales[w], mounts[w], constants, k, first, last)
        left, left_rate = _side_motion(now, mounts, 1.0, ordered)
        right, right_rate = _side_motion(now, mounts, -1.0, ordered)
        lead, pace = left - right, abs(left) + abs(right)
        if math.isnan(lead):
            lead = pace = left_rate = right_rate = 0.0

        for w in range(count):
            wheel, side = view(now, (w,), (_MOTION + 1,)), mounts[w, SIDE]
            peers = left if side > 0 else right
            peers = peers if constants[COUPLED] and side and math.isfinite(peers) else 0.0
            wheel[_MOTION] = motion = _motion(wheel, peers, mounts[w, GRIP], constants)
            lead_rate = side * (left_rate - right_rate)
            _fill_terms(terms[w], wheel, side * lead, lead_rate, pace, constants)
            expected = wheel[TURNING] = 0.0
            for term in range(TERMS):
                expected += constants[NOMINAL + term] * terms[w, term]
                wheel[TURNING] += constants[NOMINAL + term] * terms[w, term] * (term > ACCELERATION)
            rolling = motion == MOVING and wheel[_SPEED] > constants[STILL_SPEED]
            if not mounts[w, CURRENT_SIGN]:
                clear = abs(expected) >= _CLEAR_SIGN * min(constants[NOMINAL], constants[ROLLING])
                rolling &= clear or all_terms.shape[2] > 0  # The balance is fitted to all rows.
                sign = expected if motion == MOVING and expected else wheel[DIRECTION]
                wheel[CURRENT] = math.copysign(wheel[CURRENT], sign)
            wheel[_RESIDUAL] = wheel[CURRENT] - expected if rolling else math.nan
            if not rolling and motion != STILL and motion != UNPOWERED and motion != DRIVEN:
                wheel[CURRENT] = math.nan

        shared, hauling = _shared_load(now, mounts, constants[ROLLING], ordered), False
        for w in range(count):
            hauling |= HELD <= now[w, _MOTION] <= DRIVEN
        for out in range(len(wheels)):
            w = wheels[out]
            wheel = view(now, (w,), (_MOTION + 1,))
            wheel[SHARED] = shared
            doubtful = (
                hauling
                or constants[TURN_DOUBT] * abs(wheel[TURNING]) > _DOUBTFUL * constants[ROLLING]
            )
            if wheel[_MOTION] == MOVING and (doubtful or abs(lead) > _TURNING * pace):
                wheel[SHARED] = _side_load(now, mounts, mounts[w, SIDE], shared, doubtful, ordered)
            if math.isnan(wheel[SHARED]):
                wheel[CURRENT] = math.nan
            for column in range(COLUMNS):
                value = mounts[w, FORWARD] * wheel[column]
                tables[out, row, column] = 0.0 if column < ONE and math.isnan(value) else value
            tables[out, row, ONE], motions[out, row] = 1.0, wheel[_MOTION]
            friction = constants[NOMINAL] + constants[NOMINAL + VELOCITY] * abs(wheel[VELOCITY])
            per_current = wheel[DIRECTION] / max(friction, 0.5 * constants[ROLLING])
            loads[out, row, 0] = 1 + per_current * (wheel[_RESIDUAL] - wheel[SHARED])
            rolling = math.isfinite(wheel[_RESIDUAL])
            loads[out, row, 1] = 1 + per_current * wheel[SHARED] if rolling else math.nan
            for term in range(all_terms.shape[2]):
                all_terms[out, row, term] = mounts[w, FORWARD] * terms[w, term]
