"""Publishers and subscriptions that the standard `qos_overrides` parameters can change."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

from rclpy.exceptions import ParameterException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSPolicyKind, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions

from hybrid_model_learning.errors import InputError

# Best effort hears both kinds of driver. The queues hold a second at 1 kHz.
SENSOR = QoSProfile(depth=1000, reliability=ReliabilityPolicy.BEST_EFFORT)
STREAM = QoSProfile(depth=1000)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)

_POLICIES = [QoSPolicyKind[name] for name in ("HISTORY", "DEPTH", "RELIABILITY", "DURABILITY")]


def advertise(node: Node, kind: type, topic: str, qos: QoSProfile = STREAM) -> Any:
    return _create(partial(node.create_publisher, kind, topic), topic, qos)


def subscribe(
    node: Node,
    kind: type,
    topic: str,
    callback: Callable[[Any], None],
    qos: QoSProfile = SENSOR,
    **options: Any,
) -> Any:
    return _create(partial(node.create_subscription, kind, topic, callback, **options), topic, qos)


def _create(create: Callable[..., Any], topic: str, qos: QoSProfile) -> Any:
    try:
        # rclpy writes the overrides into the profile that it is given.
        return create(copy(qos), qos_overriding_options=QoSOverridingOptions(_POLICIES))
    except (ParameterException, RuntimeError, TypeError) as error:
        raise InputError(f"topic {topic}, or its qos_overrides: {error}") from None
