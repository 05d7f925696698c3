"""`answers.csv`: the labels that a folder's model rests on, so that none is lost or asked again."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from hybrid_model_learning.errors import InputError
from hybrid_model_learning.files import staged
from hybrid_model_learning.pipeline.label_rows import LogClocks
from hybrid_model_learning.queries.answers import Answer
from hybrid_model_learning.results.labels import Label, read_labels, write_labels

ANSWERS, QUERIES, _EVENTS = "answers.csv", "queries.csv", "events.csv"


class Gathered(NamedTuple):
    labels: list[Label]  # for answers.csv
    answers: tuple[Answer, ...]  # those that concern the logs at hand
    warnings: list[str]


class Said(NamedTuple):
    """A run's labels, before they are laid on its logs."""

    kept: list[Label]  # from earlier runs into the same folder
    given: list[Label]
    warnings: list[str]


def saved_answers(folder: Path) -> list[Label]:
    return read_labels(folder / ANSWERS) if (folder / ANSWERS).exists() else []


def save_answers(folder: Path, labels: Sequence[Label]) -> None:
    if labels or (folder / ANSWERS).exists():
        with staged(folder) as scratch:
            write_labels(scratch / ANSWERS, labels, origin=[label.origin for label in labels])


def latest(labels: Iterable[Label]) -> list[Label]:
    """A second answer to a question replaces the first."""
    return list({(*label[:4], label.origin): label for label in labels}.values())


def gather_labels(files: Sequence[Path], folder: Path) -> Said:
    """The labels in `files`, after those in `folder` that exist nowhere else.

    Those are the answers to its questions, and corrections to its events, which a run overwrites.
    """
    own = {(folder / name).resolve(): name for name in (ANSWERS, QUERIES, _EVENTS)}
    given: list[Label] = []
    warnings: list[str] = []
    for path in files:
        name, labels = own.get(path.resolve()), read_labels(path)
        warnings += [] if labels else [f"{path}: no row has a mode"]
        origin = {QUERIES: "", _EVENTS: _EVENTS}.get(name or "", str(path.absolute()))
        given += labels if name == ANSWERS else [each._replace(origin=origin) for each in labels]
    replaced = {label.origin for label in given} - {""}
    again = {label[:4] for label in given if not label.origin}
    kept = [
        label
        for label in saved_answers(folder)
        if label.origin in {"", _EVENTS} - replaced and (label.origin or label[:4] not in again)
    ]
    return Said(kept, given, warnings)


def laid_on(said: Said, folder: Path, clocks: LogClocks) -> Gathered:
    answers, earlier = clocks.answers(said.given), usable(said.kept, clocks)
    note = [f"also using {len(earlier.answers)} earlier answers in {folder / ANSWERS}"]
    warnings = said.warnings + earlier.warnings + note * bool(earlier.answers)
    unread = Counter(label.log for label in said.given if clocks.is_about_unread(label))
    warnings += [f"{log}: labels not used, as it is left out: {n}" for log, n in unread.items()]
    return Gathered(said.kept + said.given, (*earlier.answers, *answers), warnings)


def usable(labels: list[Label], clocks: LogClocks) -> Gathered:
    """Saved answers may be about other logs than today's. They are kept, but not used."""
    answers, faults = [], []
    for label in labels:
        try:
            answers += clocks.answers([label])
        except InputError as error:
            faults.append(f"{error}")
    unused = [f"{len(faults)} earlier answers are not used; {fault}" for fault in faults[:1]]
    return Gathered(labels, tuple(answers), unused)
