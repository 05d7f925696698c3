"""The questions most worth an operator's time, across a model's subsystems."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hybrid_model_learning.arrays import Bools, Floats
from hybrid_model_learning.inference.novelty import unknown_samples
from hybrid_model_learning.inference.passes import smooth_modes
from hybrid_model_learning.model.automaton import UNKNOWN
from hybrid_model_learning.pipeline.models import Model, Subsystem, SubsystemData
from hybrid_model_learning.queries import ANSWER_ERROR
from hybrid_model_learning.queries.answers import Answer, answered, meanings
from hybrid_model_learning.queries.claims import is_unnamed
from hybrid_model_learning.queries.stretches import Stretches, open_stretches
from hybrid_model_learning.queries.value import Criterion, Pick, choose_samples, mutual_information
from hybrid_model_learning.settings.logs import SubsystemSignals
from hybrid_model_learning.telemetry.recording import Recording
from hybrid_model_learning.wheels.kinds import FAULT_KINDS

_SHORTEST, _LONGEST = 0.5, 5.0  # seconds, of a stretch that a person can judge
_LEAST_ROWS = 20  # in the longest stretch, however slow the log
_QUESTIONS_A_NAMING, _MOST_NAMINGS = 25, 3
_LOOKS = 9  # at a stretch's load
_MOST_DESCRIBED = 4  # signals


class Question(NamedTuple):
    """Which mode was this subsystem in, over these rows of the recording (both inclusive)?"""

    subsystem: str
    first_row: int
    last_row: int
    description: str
    candidates: tuple[str, ...]  # the most probable first
    probabilities: tuple[float, ...]
    value: float  # compare it between questions only

    def answer(self, mode: str) -> Answer:
        return Answer(self.subsystem, self.first_row, self.last_row, mode)


@dataclass(frozen=True)
class Asking:
    """How questions are chosen."""

    criterion: Criterion = "error"
    threshold: float = 0.0  # the least value that is worth a question
    stretches: bool = False  # about stretches on every system, as on wheels
    error: float = ANSWER_ERROR


class _Offer(NamedTuple):
    question: Question
    topic: tuple[str, str]  # the mode that it is about; wheels share theirs
    clarity: float | None = None  # of an example of a mode that has no name


def choose_questions(
    model: Model,
    recording: Recording,
    answers: Sequence[Answer] = (),
    count: int = 10,
    asking: Asking | None = None,
) -> list[Question]:
    """At most `count`: an example of each unnamed mode, faults first, then the most valuable."""
    asking = asking or Asking()
    offers = [
        offer
        for data in model.data(recording)
        for offer in _offers(model.subsystems[data.name], data, recording, answers, count, asking)
    ]
    examples: dict[tuple[str, str], list[Question]] = {}
    for offer in sorted((o for o in offers if o.clarity), key=lambda o: -(o.clarity or 0)):
        examples.setdefault(offer.topic, []).append(offer.question)
    # Answers about doubtful samples cannot say which name is which mode's, so a large batch
    # asks more than once, lest one slip turn all of it around.
    rounds = min(max(count // (_QUESTIONS_A_NAMING * max(len(examples), 1)), 1), _MOST_NAMINGS)
    # An unknown stretch may be plain rolling, whose name should first be tied to its own kind.
    ranks = {("", kind): -1 for kind in FAULT_KINDS} | {("", UNKNOWN): 1}
    topics = sorted(examples, key=lambda topic: (ranks.get(topic, 0), -examples[topic][0].value))
    by_use = [examples[topic] for topic in topics]
    chosen = [each[turn] for turn in range(rounds) for each in by_use if each[turn:]]
    spans = {question[:3] for question in chosen}
    on_wheels: dict[tuple[str, str], list[Question]] = {}
    for question, topic, clarity in sorted(offers, key=lambda offer: -offer.question.value):
        if clarity or question.value < asking.threshold or question[:3] in spans:
            continue
        if not topic[0]:  # Wheels that do the same at the same time make one question.
            earlier = on_wheels.setdefault(topic, examples.get(topic, [])[:rounds])
            if any(_overlap(question, other) for other in earlier):
                continue
            earlier.append(question)
        chosen.append(question)
        if len(chosen) >= count:
            break
    return chosen[:count]


def _overlap(one: Question, other: Question) -> bool:
    return one.first_row <= other.last_row and other.first_row <= one.last_row


def _offers(
    subsystem: Subsystem,
    data: SubsystemData,
    recording: Recording,
    answers: Sequence[Answer],
    count: int,
    asking: Asking,
) -> Iterator[_Offer]:
    automaton, series, names = subsystem.automaton, data.series, subsystem.names
    wheel = subsystem.signals.is_wheel
    said = answered(answers, data.name, len(series), asking.error)
    smoothed = smooth_modes(automaton, said.given(series, automaton.modes, subsystem.kinds))
    beliefs, asked = smoothed.probabilities, said.owner >= 0
    absent = ~recording.arrived | np.isnan(smoothed.misfit)
    spoken = {each.mode for each in answers} if wheel else said.names
    named = {mode for name in spoken for mode in meanings(name, names, subsystem.kinds)}
    unnamed = [m for m in names if m not in named and is_unnamed(m, subsystem.kinds)]

    def offer(pick: Pick, mode: str | None = None, clarity: float | None = None) -> _Offer:
        rows = slice(pick.first_row, pick.last_row + 1)
        mean = beliefs[rows].mean(axis=0)
        order = [m for m in np.argsort(-mean).tolist() if automaton.modes[m] != UNKNOWN]
        mode = mode or automaton.modes[order[0]]
        words = _description(subsystem, data, recording, rows, mode, bool(clarity))
        candidates = tuple(automaton.modes[m] for m in order)
        question = Question(
            data.name, *pick[:2], words, candidates, tuple(mean[order].tolist()), pick.value
        )
        return _Offer(question, ("" if wheel else data.name, mode), clarity)

    if not (wheel or asking.stretches):
        closed = asked | absent
        for mode in (mode for mode in unnamed if mode in automaton.modes):
            for pick, clarity in _clear_samples(beliefs[:, names.index(mode)], closed):
                yield offer(pick, mode, clarity)
        picks = choose_samples(
            automaton, beliefs, series.fresh, closed, count, asking.error, asking.criterion
        )
        yield from map(offer, picks)
        return

    modes, probability = smoothed.modes, beliefs.max(axis=1)
    novel = unknown_samples(smoothed.misfit, series.fresh, subsystem.novelty, causal=False)
    modes[novel] = names.index(UNKNOWN)
    longest = max(round(_LONGEST / recording.period), _LEAST_ROWS)
    found = open_stretches(modes, probability, series.fresh, asked, absent, longest)
    lasting = found.samples * recording.period >= _SHORTEST
    typical = marked = np.ones(len(lasting))
    if data.loads is not None:  # On soft ground, an operator would not call a wheel nominal.
        inside = np.linspace(found.first, found.last, _LOOKS).astype(int)
        own_load, shared = np.nan_to_num(data.loads[inside].T, nan=1.0) - 1
        typical = np.exp(-np.abs(shared).mean(axis=1))
        marked = np.abs(own_load.mean(axis=1)).clip(0.01, 1) ** 2
    for mode in unnamed:
        own = (found.modes == names.index(mode)) & (lasting | (mode != UNKNOWN))
        clear = own * (found.last - found.first + 1) * ((1 - found.doubt) * typical) ** 2
        if subsystem.kind(mode) in ("high_load", "low_load"):  # The mildest may be false alarms.
            clear *= marked
        total = float(found.samples[own].sum())
        for s in np.argsort(-clear, kind="stable")[:_MOST_NAMINGS].tolist():
            if clear[s] > 0:
                yield offer(_pick(found, s, total), mode, float(clear[s]))
    values = _stretch_values(found, asking) * lasting
    for s in np.argsort(-values, kind="stable")[:count].tolist():
        if values[s] > 0:
            yield offer(_pick(found, s, float(values[s])), names[found.modes[s]])


def _clear_samples(probability: Floats, closed: Bools) -> list[tuple[Pick, float]]:
    """The surest sample of a mode in each part of the log. Its value is the samples it names."""
    sure, total = np.where(closed, 0.0, probability), float(probability.sum())
    edges = np.unique(np.linspace(0, len(sure), _MOST_NAMINGS + 1).astype(int)).tolist()
    rows = [a + int(sure[a:b].argmax()) for a, b in pairwise(edges)]
    return [(Pick(row, row, total), float(sure[row])) for row in rows if sure[row] > 0.5]


def _pick(found: Stretches, index: int, value: float) -> Pick:
    return Pick(int(found.first[index]), int(found.last[index]), value)


def _stretch_values(found: Stretches, asking: Asking) -> Floats:
    if asking.criterion == "error":
        return found.doubt * found.samples
    return mutual_information(np.column_stack([found.doubt, 1 - found.doubt]), asking.error)


def titled_signals(signals: SubsystemSignals) -> dict[str, str]:
    """Each signal, by what an operator would call it."""
    if not signals.is_wheel:
        return {signal: signal for signal in signals.signals}
    roles = {role: getattr(signals, role) for role in ("current", "velocity", "command")}
    return {role: signal for role, signal in roles.items() if signal}


def _description(
    subsystem: Subsystem,
    data: SubsystemData,
    recording: Recording,
    rows: slice,
    mode: str,
    example: bool,
) -> str:
    samples = rows.stop - rows.start
    parts = ["one sample" if samples == 1 else f"{samples * recording.period:.1f} s"]
    for word, signal in list(titled_signals(subsystem.signals).items())[:_MOST_DESCRIBED]:
        if level := _median(recording.values[rows, recording.signals.index(signal)]):
            parts.append(f"{word} {level[0]:.3g}")
    if data.loads is not None and (load := _median(data.loads[rows, 0])):
        parts.append(f"{load[0]:.1f} × the nominal load")
    if mode == UNKNOWN:
        return f"{', '.join(parts)}: like no mode so far"
    verdict = f"a clear case of {mode}; what do you call it?" if example else f"probably {mode}"
    return f"{', '.join(parts)}: {verdict}"


def _median(values: Floats) -> list[float]:
    """Empty if nothing was measured."""
    measured = np.sort(values[np.isfinite(values)])
    return measured[len(measured) // 2 :][:1].tolist()
