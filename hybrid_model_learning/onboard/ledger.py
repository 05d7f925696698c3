"""Which model is in force, which came before it, and which is learned in shadow."""

from collections.abc import Sequence
from pathlib import Path

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.onboard.buffer import Chunk
from hybrid_model_learning.onboard.revisions import Revision
from hybrid_model_learning.onboard.sources import Source
from hybrid_model_learning.onboard.store import State, Store, read_state


def starting_model(source: Source, state: State | None, learning: str) -> Revision | None:
    """A commissioned model gives way to what was learned from it only while learning is on."""
    saved = state.in_force if state else None
    if learning == "on":
        return saved or source.commissioned or (state.shadow if state else None)
    return source.commissioned or saved


class Ledger:
    def __init__(self, store: Store, source: Source, learning: str) -> None:
        self.store, self._source, self._learning = store, source, learning
        self.notes: list[str] = []  # for the node to log and clear
        self.trouble = ""  # why the last save failed
        try:
            self.state = read_state(store.folder, source) or self._fresh()
        except InputError as error:
            self.notes.append(f"the saved state is set aside in {store.set_aside()}: {error}")
            self.state = self._fresh()
        self.in_force = starting_model(source, self.state, learning)
        self.state.in_force = self.state.in_force or self.in_force

    @property
    def working(self) -> Revision | None:
        """The model that learning builds on."""
        return (self._learning == "shadow" and self.state.shadow) or self.in_force

    @property
    def id_in_force(self) -> str:
        return self.in_force.id if self.in_force else ""

    @property
    def commissioned_names(self) -> set[str]:
        given = self._source.commissioned
        return (
            {n for each in given.model.subsystems.values() for n in each.names} if given else set()
        )

    @property
    def provisional(self) -> bool:
        return not self.working or self.working.provisional

    def advance(self, revision: Revision) -> None:
        """A full disk does not keep a better model from the estimator."""
        state, before = self.state, self.working
        if before and before.id != revision.id:
            revision = revision.changed(previous_id=before.id)
        if self._learning == "shadow":
            state.shadow = revision
        else:
            if before and before.id != revision.id:
                state.previous = before
            self.in_force = state.in_force = revision
        self.save()

    def roll_back(self) -> None:
        """Learning then pauses, or it would soon make the same change again."""
        state = self.state
        if not (state.previous and state.in_force and self.in_force is state.in_force):
            raise InputError("there is no change to roll back")
        restored = state.previous.changed(reason="rolled back", previous_id=state.in_force.id)
        self.in_force = state.in_force = restored
        state.previous, state.shadow, state.paused = None, None, True
        self.save()

    def reset(self) -> Path | None:
        place = self.store.set_aside()
        self.state, self.in_force, self.trouble = self._fresh(), self._source.commissioned, ""
        return place

    def save(self, chunks: Sequence[Chunk] = ()) -> Path | None:
        if not self.working:
            return None
        try:
            self.store.write_state(self.state)
            if chunks:
                self.store.write_buffer(chunks)
        except OSError as error:
            self.trouble = f"cannot save in {self.store.folder}: {error.strerror}"
            return None
        self.trouble = ""
        return self.store.current

    def _fresh(self) -> State:
        return State(origin=self._source.origin, in_force=self._source.commissioned)
