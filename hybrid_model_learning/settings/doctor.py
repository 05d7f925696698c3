"""The options of `hml doctor`."""

from pydantic import Field

from hybrid_model_learning.settings.base import Settings


class DoctorSettings(Settings):
    ros: bool = Field(default=False, description="fail unless the ROS 2 nodes can run too")
