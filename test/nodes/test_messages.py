import math
import os

import numpy as np
import pytest
from hybrid_model_learning.msg import ModeEstimates, WheelFault, WheelFaults
from rclpy.serialization import deserialize_message, serialize_message

from hybrid_model_learning.nodes.messages import fill, make, to_nanoseconds, view
from hybrid_model_learning.onboard.kinds import KIND_NAMES

STAMP = 1_700_000_000_123_456_789


def sent(message):
    return deserialize_message(serialize_message(message), type(message))


def test_rclpy_checks_the_fields_in_these_tests():
    assert os.environ["ROS_PYTHON_CHECK_FIELDS"] == "1"
    with pytest.raises(AssertionError):
        WheelFault(load_ratio=np.float32(1))


def test_the_constants_are_the_librarys_kinds():
    constants = [name for name in dir(ModeEstimates) if name.startswith("KIND_")]
    named = {getattr(ModeEstimates, name): name[5:].lower() for name in constants}
    assert named == dict(enumerate(KIND_NAMES))


@pytest.mark.parametrize(
    ("given", "received"),
    [
        (2, 2.0),
        (np.int64(2), 2.0),
        (np.float32(0.5), 0.5),
        (np.array(1.5), 1.5),
        (-1e300, -math.inf),
    ],
)
def test_numpy_scalars_and_integers_reach_the_wire(given, received):
    fields = {"kind": np.int8(4), "held": np.True_, "mode": np.str_("x"), "since": np.int64(STAMP)}
    message = make(WheelFaults, faults=[make(WheelFault, load_ratio=given, **fields)])
    (fault,) = sent(message).faults
    assert (fault.load_ratio, fault.kind, fault.held, fault.mode) == (received, 4, True, "x")
    assert to_nanoseconds(fault.since) == STAMP


def test_arrays_of_any_type_and_layout_reach_the_wire():
    matrix = np.arange(6).reshape(3, 2).T
    message = make(ModeEstimates, header=np.int64(STAMP), subsystems=np.array(["a", "b"]))
    fill(message, kinds=matrix[:, 1], states=matrix, load_ratios=[1, np.nan], probabilities=[])
    view(message, "kinds")[0] = 5
    received = sent(message)
    assert to_nanoseconds(received.header.stamp) == STAMP
    assert (received.subsystems, list(received.kinds)) == (["a", "b"], [5, 3])
    assert list(received.states) == [0, 2, 4, 1, 3, 5]
    np.testing.assert_array_equal(received.load_ratios, [1, np.nan])
