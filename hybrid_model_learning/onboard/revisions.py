"""A model as it is published and saved."""

from functools import cached_property
from typing import Any

from pydantic import BaseModel

from hybrid_model_learning.pipeline.model_file import model_id, parse_model
from hybrid_model_learning.pipeline.models import Model


class Revision(BaseModel, frozen=True):
    text: str
    id: str
    reason: str
    previous_id: str = ""
    provisional: bool = False  # Its drivetrain will be calibrated again.

    @cached_property
    def model(self) -> Model:
        """Read from the text, so that every node runs on the same numbers."""
        return parse_model(self.text)

    def changed(self, **fields: Any) -> "Revision":
        return self.model_copy(update=fields)


def revision_of(text: str, reason: str) -> Revision:
    return Revision(text=text, id=model_id(text), reason=reason)
