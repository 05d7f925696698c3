"""What every group of settings shares."""

from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from hybrid_model_learning.errors import InputError

Schema = TypeVar("Schema", bound=BaseModel)


class Settings(BaseModel):
    """A field is an option of the same name, and its description is the option's help."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, populate_by_name=True, allow_inf_nan=False, defer_build=True
    )


def positional(description: str, **constraints: Any) -> Any:
    """A field that the command line takes by position."""
    return Field(description=description, json_schema_extra={"positional": True}, **constraints)


def checked(schema: type[Schema], values: object, source: str = "") -> Schema:
    """Validates `values`, and words the first fault as one line."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(str(part) for part in fault["loc"] if "[" not in str(part))
        cause = fault["msg"].removeprefix("Value error, ")
        raise InputError(": ".join(filter(None, [source, place, cause]))) from None
