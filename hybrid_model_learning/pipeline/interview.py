"""`ask`: going on from a finished `learn`, one answer at a time."""

from dataclasses import replace
from pathlib import Path

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.files import staged
from hybrid_model_learning.model.automaton import UNKNOWN
from hybrid_model_learning.pipeline.answer_files import (
    QUERIES,
    latest,
    save_answers,
    saved_answers,
    usable,
)
from hybrid_model_learning.pipeline.label_rows import LogClocks, clock_of
from hybrid_model_learning.pipeline.learning import joined, learn_model
from hybrid_model_learning.pipeline.model_file import load_model, model_text
from hybrid_model_learning.pipeline.questions import Asking, Question, choose_questions
from hybrid_model_learning.pipeline.result_files import write_results
from hybrid_model_learning.pipeline.runs import Summary, analysis_of, plan_of
from hybrid_model_learning.pipeline.sources import read_to_estimate
from hybrid_model_learning.queries.answers import is_dont_know, meanings
from hybrid_model_learning.results.labels import Label, read_labels, write_labels
from hybrid_model_learning.settings.analysis import LearnSettings
from hybrid_model_learning.settings.base import checked
from hybrid_model_learning.telemetry.documents import read_yaml


class Interview:
    """The run in `folder`, with the answers so far. Each new one is on disk before it is used."""

    def __init__(self, folder: Path, asking: Asking) -> None:
        run = folder / "run.yaml"
        if not run.is_file():
            raise InputError(f"{folder}: no run.yaml; give the --out folder of hml learn")
        document = read_yaml(run)
        given = document | {"out": folder} if isinstance(document, dict) else document
        settings = checked(LearnSettings, given, str(run))
        self.folder, self.model = folder, load_model(folder)
        self._asking = replace(asking, error=settings.label_error)
        self._sources = read_to_estimate(settings, self.model)
        self.recording = joined(self._sources)
        clocks = map(clock_of, self._sources.logs)
        self._clocks = LogClocks(clocks, self._sources.subsystems, cut=settings.cut)
        plan = plan_of(settings.modes, settings.states, settings.guards)
        self._plan = replace(plan, seed=settings.seed, label_error=settings.label_error)
        self._changed = False

        self._said = usable(saved_answers(folder), self._clocks)
        self.warnings = self._said.warnings
        # A filled-in queries.csv is taken in now, since the next list will replace it.
        filled = read_labels(folder / QUERIES) if (folder / QUERIES).exists() else []
        known = {label[:4] for label in self._said.labels}
        filled = [label._replace(origin="") for label in filled if label[:4] not in known]
        self._clocks.answers(filled)
        if filled or self._lacks_a_name():
            self._take(filled)

    def questions(self, count: int) -> list[Question]:
        return choose_questions(self.model, self.recording, self._said.answers, count, self._asking)

    def label(self, question: Question, mode: str = "") -> Label:
        return self._clocks.label(question.answer(mode))

    def answer(self, question: Question, mode: str) -> None:
        """Saves the answer, and refits. One that the model cannot take is an error, and undone."""
        label = self.label(question, UNKNOWN if is_dont_know(mode) else mode)
        self._take([label._replace(place=f"the answer about {label.start:.15g} s")])

    def write_list(self, questions: list[Question]) -> Path:
        labels = [self.label(question) for question in questions]
        with staged(self.folder) as scratch:
            write_labels(scratch / QUERIES, labels, value=[round(q.value, 4) for q in questions])
        return self.folder / QUERIES

    def finish(self) -> Summary | None:
        """Rewrites the results, if there have been answers."""
        if not self._changed:
            return None
        plan = replace(self._plan, labels=self._said.answers)
        analysis = analysis_of(self._sources, self.model, plan)
        return write_results(analysis, self.folder, {"model.yaml": model_text(self.model)})

    def _take(self, labels: list[Label]) -> None:
        before = self._said
        self._said = usable(latest([*before.labels, *labels]), self._clocks)
        save_answers(self.folder, self._said.labels)
        if labels and all(is_dont_know(label.mode) for label in labels):
            return
        subsystems = {name: each.signals for name, each in self.model.subsystems.items()}
        plan = replace(self._plan, start=self.model, held=self.model.held)
        try:
            self.model = learn_model(
                self.recording, subsystems, replace(plan, labels=self._said.answers)
            )
        except InputError:
            self._said = before
            save_answers(self.folder, before.labels)
            raise
        self._changed = True

    def _lacks_a_name(self) -> bool:
        """As after an interruption between saving an answer and writing the model."""
        return any(
            not meanings(mode, each.names, each.kinds)
            for subsystem, mode in {(a.subsystem, a.mode) for a in self._said.answers}
            for name, each in self.model.subsystems.items()
            if subsystem in (None, name) and not is_dont_know(mode)
        )
