"""A model, and what it finds in some logs."""

from dataclasses import dataclass
from functools import cached_property

from hybrid_model_learning.pipeline.models import Model
from hybrid_model_learning.pipeline.sources import Source
from hybrid_model_learning.pipeline.tracks import Track, track_modes
from hybrid_model_learning.results.events import Events, find_events
from hybrid_model_learning.telemetry.recording import Recording


@dataclass(frozen=True)
class LogModes:
    name: str
    recording: Recording
    tracks: dict[str, Track]  # by subsystem; one with a dead channel has none

    @cached_property
    def events(self) -> dict[str, Events]:
        return {
            name: find_events(track.modes, track.probability, self.recording)
            for name, track in self.tracks.items()
        }


@dataclass(frozen=True)
class Analysis:
    model: Model
    logs: list[LogModes]
    causal: bool
    warnings: tuple[str, ...] = ()
    fitted: bool = False  # whether the model was learned from these logs


def modes_in(log: Source, model: Model, *, causal: bool = False) -> LogModes:
    tracks = track_modes(model, log.recording, causal=causal, skip=log.dead)
    return LogModes(log.name, log.recording, tracks)
