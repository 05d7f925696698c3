"""ROS parameters, declared from a schema and checked against it."""

from collections.abc import Iterator
from typing import Any, Generic, TypeVar, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node

from hybrid_model_learning.errors import InputError, not_found
from hybrid_model_learning.settings.base import checked
from hybrid_model_learning.settings.nodes import NodeSettings

Schema = TypeVar("Schema", bound=NodeSettings)

# ROS 2's own, and the name under which the launch files pass an argument that was not given.
_NOT_OURS = {"use_sim_time", "qos_overrides", "start_type_description_service", "unset"}


class DeclaredParameters(Generic[Schema]):
    """Declares every field with no fixed type, so that the schema alone judges the values."""

    def __init__(self, node: Node, schema: type[Schema]) -> None:
        self.frozen = False  # While true, changes are refused, since they would have no effect.
        self._node, self._schema = node, schema
        self._given = list(node._parameter_overrides)  # rclpy has no public list of these.
        fields = schema.model_fields
        defaults = {name: None for name in self._given if _head(name) in fields}
        defaults |= dict(_defaults(schema))
        self._names = list(defaults)
        for name, default in defaults.items():
            description = fields[_head(name)].description or ""
            descriptor = ParameterDescriptor(description=description, dynamic_typing=True)
            node.declare_parameter(name, default, descriptor)
        node.add_on_set_parameters_callback(self._judge_change)

    def read(self) -> Schema:
        """The present values. Raises an InputError that names a bad or unknown parameter."""
        known = _NOT_OURS.union(_field_names(NodeSettings))
        for name in self._given:
            if _head(name) not in known:
                raise not_found("parameter", name, self._schema.model_fields)
        values = {name: self._node.get_parameter(name).value for name in self._names}
        return checked(self._schema, _nested(self._schema, values, ""), "parameter")

    def _judge_change(self, parameters: list[Any]) -> SetParametersResult:
        for parameter in parameters:
            if self.frozen and parameter.name in self._names:
                reason = f"{parameter.name} is read when the node is configured, and is fixed now"
                return SetParametersResult(successful=False, reason=reason)
        return SetParametersResult(successful=True)


def _head(name: str) -> str:
    return name.partition(".")[0]


def _is_group(annotation: Any) -> bool:
    return (
        not get_origin(annotation)
        and isinstance(annotation, type)
        and (issubclass(annotation, BaseModel))
    )


def _field_names(schema: type[BaseModel]) -> set[str]:
    return set(schema.model_fields).union(*map(_field_names, schema.__subclasses__()))


def _defaults(schema: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, field in schema.model_fields.items():
        annotation: Any = field.annotation
        if _is_group(annotation):
            yield from _defaults(annotation, f"{prefix}{name}.")
        elif field.is_required() or get_origin(annotation) is dict:
            yield prefix + name, None
        else:
            yield prefix + name, to_jsonable_python(field.get_default(call_default_factory=True))


def _nested(annotation: Any, flat: dict[str, Any], place: str) -> Any:
    """The value that dotted names spell. The empty name holds what was given for the whole."""
    is_dict = get_origin(annotation) is dict
    if not (is_dict or _is_group(annotation)):
        return flat[""] if list(flat) == [""] else flat
    whole = flat.pop("", None)
    if whole is not None and not (is_dict and isinstance(whole, list)):
        raise InputError(f"parameter: {place[:-1]}: give its values as {place}KEY")
    entry = get_args(annotation)[1] if is_dict else None
    if is_dict and not _is_group(entry):
        return flat  # Such keys may hold dots of their own, as message paths do.

    members: dict[str, dict[str, Any]] = {str(name): {} for name in whole or ()}
    for name, value in flat.items():
        head, _, rest = name.partition(".")
        if whole and head not in members:
            raise InputError(f"parameter: {place}{name}: {head!r} is not listed in {place[:-1]}")
        members.setdefault(head, {})[rest] = value
    nested = {}
    for name, member in members.items():
        inner = entry or getattr(annotation.model_fields.get(name), "annotation", None)
        if member != {"": None}:
            nested[name] = _nested(inner, member, f"{place}{name}.")
        elif get_origin(inner) in (list, tuple):
            nested[name] = []  # ROS 2 cannot type an empty list, and delivers it as no value.
    return nested
