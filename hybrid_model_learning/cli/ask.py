"""`hml ask`: the few questions that matter, and a model that learns from the answers."""

import sys

from hybrid_model_learning.cli.findings import show_findings
from hybrid_model_learning.cli.sketch import sketch
from hybrid_model_learning.cli.terminal import show, tell, warn
from hybrid_model_learning.errors import InputError
from hybrid_model_learning.pipeline.answer_files import ANSWERS
from hybrid_model_learning.pipeline.interview import Interview
from hybrid_model_learning.pipeline.questions import Asking, Question, titled_signals
from hybrid_model_learning.settings.ask import AskSettings

_STOP = ("q", "quit")
_MOST_CANDIDATES = 6


def run(settings: AskSettings) -> None:
    asking = Asking(settings.criterion, settings.threshold, settings.stretches)
    interview = Interview(settings.folder, asking)
    warn(*interview.warnings)
    try:
        (_list if settings.as_list else _converse)(interview, settings.count)
    finally:
        if summary := interview.finish():
            show_findings(summary, settings.folder)


def _list(interview: Interview, count: int) -> None:
    questions = interview.questions(count)
    path = interview.write_list(questions)
    show(f"{len(questions)} question{'s' * (len(questions) != 1)} in {path}")
    if questions:
        show("fill in the mode column (? if you don't know), and give it to hml learn as --labels")


def _converse(interview: Interview, count: int) -> None:
    show(
        "Type a mode's name, old or new. Enter or ? is \"don't know\", and q stops.",
        f"Each answer is saved at once in {interview.folder / ANSWERS}.",
    )
    for number in range(1, count + 1):
        questions = interview.questions(1)
        if not questions:
            show("", "no question is left that is worth asking")
            return
        show("", *_lines(interview, questions[0], f"{number}/{count}"))
        print("mode? ", end="", flush=True)
        reply = sys.stdin.readline()
        if not (reply and sys.stdin.isatty()):
            show("")
        if not reply or reply.strip().lower() in _STOP:
            return
        try:
            interview.answer(questions[0], reply.strip())
        except InputError as error:
            tell(f"not taken: {error}")


def _lines(interview: Interview, question: Question, number: str) -> list[str]:
    label = interview.label(question)
    times = dict.fromkeys(f"{time:.3f}" for time in (label.start, label.end))
    chances = zip(question.candidates[:_MOST_CANDIDATES], question.probabilities, strict=False)
    signals = interview.model.subsystems[question.subsystem].signals
    return [
        f"[{number}] {question.subsystem} in {label.log}, at {' to '.join(times)} s",
        question.description,
        *sketch(
            interview.recording, titled_signals(signals), question.first_row, question.last_row
        ),
        ", ".join(f"{mode} {probability:.0%}" for mode, probability in chances),
    ]
