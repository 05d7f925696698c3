"""`model_learner`: keeps what is worth learning from, and publishes each better model."""

import time
from contextlib import ExitStack
from typing import Any

import numpy as np
from rclpy.clock import Clock, ClockType
from std_srvs.srv import Trigger

from hybrid_model_learning.cli.terminal import plain
from hybrid_model_learning.errors import InputError, not_found
from hybrid_model_learning.msg import HybridModel, ModeQueries, ModeQuery
from hybrid_model_learning.nodes.diagnostics import ERROR, OK, WARN, Diagnostics, Finding
from hybrid_model_learning.nodes.learn_action import LearnAction
from hybrid_model_learning.nodes.lifecycle import ManagedNode
from hybrid_model_learning.nodes.listener import Listener
from hybrid_model_learning.nodes.messages import make, replying, to_nanoseconds
from hybrid_model_learning.nodes.runner import run
from hybrid_model_learning.nodes.topics import LATCHED, advertise
from hybrid_model_learning.onboard.answers import Query
from hybrid_model_learning.onboard.fitting import Outcome
from hybrid_model_learning.onboard.intake import Intake
from hybrid_model_learning.onboard.learner import Learner
from hybrid_model_learning.onboard.ledger import Ledger
from hybrid_model_learning.onboard.revisions import Revision
from hybrid_model_learning.onboard.sources import Source
from hybrid_model_learning.onboard.store import Store, state_folder
from hybrid_model_learning.onboard.warm_up import warm_learner, warm_lightly
from hybrid_model_learning.onboard.worker import Worker, WorkerDied
from hybrid_model_learning.settings.nodes import LearnerSettings
from hybrid_model_learning.srv import AnswerQuery, GetQueries
from hybrid_model_learning.telemetry.alignment import Rows

_TICK = 0.1  # s
_NOTABLE_DRIFT = 0.2
_REST = 2.0  # s after a worker's death, so that a job that kills it cannot hog a core
# Ticks with data: until a restored model is announced, until other wheels unseat it, and until
# they no longer can. Without data it is announced after the last number of ticks.
_CHECKED, _STRANGE, _TRUSTED, _UNCHECKED = 4, 3, 100, 15


class ModelLearner(ManagedNode[LearnerSettings]):
    def __init__(self) -> None:
        super().__init__("model_learner", LearnerSettings)

    def warm_up(self) -> None:
        self._source = Source(self.settings)
        warm_lightly(warm_learner)

    def configure(self, resources: ExitStack) -> None:
        store = Store(state_folder(self.settings.state_dir, self.get_namespace()))
        resources.callback(store.close)
        self._ledger = Ledger(store, self._source, self.settings.learning)
        self._model_out = advertise(self, HybridModel, "hybrid_model", LATCHED)
        self._queries_out = advertise(self, ModeQueries, "mode_queries", LATCHED)
        self._diagnostics = Diagnostics(self)
        self._announced: Revision | None = None
        self._asked: list[Query] = []
        self.get_logger().info(f"learning is {self.settings.learning}; state is in {store.folder}")

    def activate(self, resources: ExitStack) -> None:
        self._intake, self._worker = Intake(self._source), None
        self._ticks = self._checks = self._sightings = self._deaths = 0
        self._rest_until, self._last_fit = 0.0, "none yet"
        self._begin()
        resources.callback(self._end)
        self._listener = Listener(self, self._intake, lambda rows: self._rows.append(rows.table))
        resources.callback(self._listener.close)
        if self.settings.learning != "off":
            self._worker = Worker()
            resources.callback(self._worker.close)
        self._action = LearnAction(self, lambda: self._ledger.id_in_force)
        resources.callback(self._action.finish, "aborted", message="the node is stopping")
        self.create_service(GetQueries, "get_queries", replying(self._get_queries))
        self.create_service(AnswerQuery, "answer_query", replying(self._answer))
        self.create_service(Trigger, "save_model", replying(self._save))
        self.create_service(Trigger, "roll_back_model", replying(self._roll_back))
        self.create_service(Trigger, "reset_learning", replying(self._reset))
        self.create_timer(_TICK, self._tick, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def _begin(self) -> None:
        working = self._ledger.working
        self._intake.follow(working.model if working else None)
        self._learner: Learner | None = None
        self._rows: list[Any] = []
        self._feed()

    def _end(self) -> None:
        self._feed()
        if self._learner:
            self._learner.close()
        if self._ledger.trouble:
            self.get_logger().error(plain(self._ledger.trouble))

    def _feed(self) -> None:
        intake = self._intake
        if intake.live and not self._learner:
            self._learner = Learner(self._ledger, intake.subsystems, intake.period, self.settings)
        if self._learner and self._rows:
            self._learner.push(Rows(np.concatenate(self._rows)))
        self._rows = []

    def _tick(self) -> None:
        self._ticks += 1
        self._listener.refresh()
        self._feed()
        self._check_wheels()
        self._work()
        if not self._source.searches or self._checks >= _CHECKED or self._ticks >= _UNCHECKED:
            self._announce()
        while self._ledger.notes:
            self.get_logger().warning(plain(self._ledger.notes.pop(0)))
        self._diagnostics.report(self._findings())

    def _check_wheels(self) -> None:
        """A model of other joints is set aside. One stray message must not do that."""
        latest, self._listener.latest = self._listener.latest, None
        self._checks += latest is not None
        young = self._checks < _TRUSTED or self._ledger.provisional
        if latest and young and self._source.searches and self._learner:
            strangers = self._intake.strangers(latest)
            self._sightings = max(self._sightings + (5 if strangers else -1), 0)
            if self._sightings >= 5 * _STRANGE:
                self._sightings = 0
                place = self._start_afresh()
                self._ledger.notes.append(f"new wheels ({', '.join(strangers[:4])}): {place}")

    def _work(self) -> None:
        worker, learner, goal = self._worker, self._learner, self._action
        if goal.cancelled:
            if worker and goal.running:
                worker.cancel()
            goal.finish("canceled", message="cancelled")
        if worker and learner and worker.job:
            self._collect(worker, learner)
        rested = time.monotonic() > self._rest_until
        if worker and worker.job:
            goal.feed_back(*((worker.stage, worker.progress) if goal.running else ("queued", 0.0)))
        elif request := goal.request:
            try:
                if not (worker and learner):
                    raise InputError("there is no data yet" if worker else "learning is off")
                worker.start(learner.request(request.subsystems, request.time_budget))
                goal.running = True
                goal.feed_back(worker.stage, worker.progress)
            except InputError as error:
                goal.finish("aborted", message=error)
        elif worker and learner and rested and (job := learner.next_job()):
            worker.start(job)

    def _collect(self, worker: Worker, learner: Learner) -> None:
        job, before = worker.job, self._ledger.id_in_force
        assert job
        try:
            if not (outcome := worker.poll()):
                return
            learner.finish(job, outcome)
        except WorkerDied:
            learner.finish(job, None)
            self._deaths, self._rest_until = self._deaths + 1, time.monotonic() + _REST
            outcome = Outcome("the worker died, and was started again")
        if outcome.message:
            self._last_fit = outcome.message
            if outcome.revision or (outcome.questions is None and not job.online):
                self.get_logger().info(plain(outcome.message))
        if self._action.running:
            self._announce()
            self._action.finish(
                "aborted" if outcome.questions is None else "succeeded",
                published=self._ledger.id_in_force != before,
                message=outcome.message,
                log_likelihood=outcome.log_likelihood,
                previous_log_likelihood=outcome.previous_log_likelihood,
            )

    def _announce(self) -> None:
        revision, drifts = self._ledger.in_force, self._ledger.state.drifts
        now = self.get_clock().now().nanoseconds
        if revision is not self._announced:
            message = make(HybridModel, header=now, reason="withdrawn")
            if revision:
                fields = revision.model_dump(exclude={"text"}) | {"yaml": revision.text}
                wear = {"subsystems": list(drifts), "drifts": list(drifts.values())}
                message = make(HybridModel, header=now, **fields, **wear)
            self._model_out.publish(message)
            self._announced = revision
        if (queries := self._learner.answers.open if self._learner else []) != self._asked:
            working, self._asked = self._ledger.working, queries
            model_id, asked = working.id if working else "", map(_query_message, queries)
            self._queries_out.publish(
                make(ModeQueries, header=now, model_id=model_id, queries=asked)
            )

    def _findings(self) -> list[Finding]:
        ledger, state, learner = self._ledger, self._ledger.state, self._learner
        about = {
            "learning": self.settings.learning,
            "model": ledger.id_in_force,
            "shadow_model": state.shadow.id if state.shadow else "",
            "driving_seconds": round(state.driving),
            "buffered_chunks": len(learner.buffer.chunks) if learner else 0,
            "answers": learner.answers.count if learner else 0,
            "worker_deaths": self._deaths,
            "messages": self._listener.messages,
            **self._intake.counts,
        }
        level, words = OK, f"last fit: {self._last_fit}"
        if problem := self._listener.problem or self._intake.problem:
            level, words = WARN, problem
        elif state.paused:
            level, words = WARN, "paused by a rollback, until the learn action or an answer"
        worn = [name for name, drift in state.drifts.items() if abs(drift - 1) > _NOTABLE_DRIFT]
        drifts = {name: f"{drift:.2f}" for name, drift in state.drifts.items()}
        wear = f"away from the baseline: {', '.join(worn)}" if worn else "near the baseline"
        return [
            Finding("learning", level, words, about),
            Finding(
                "state", ERROR if ledger.trouble else OK, ledger.trouble or str(ledger.store.folder)
            ),
            Finding("drift", WARN if worn else OK, wear if drifts else "no baseline yet", drifts),
        ]

    def _ready(self) -> Learner:
        self._feed()
        if not (self._learner and self._ledger.working):
            raise InputError("there is no model yet; drive for a few seconds first")
        return self._learner

    def _get_queries(self, request: Any) -> dict[str, Any]:
        if request.subsystem and request.subsystem not in self._intake.subsystems:
            raise not_found("subsystem", request.subsystem[:100], self._intake.subsystems)
        queries = self._learner.answers.open if self._learner else []
        own = [query for query in queries if request.subsystem in ("", query.stretch.subsystem)]
        return {"queries": map(_query_message, own[: request.count or None])}

    def _answer(self, request: Any) -> dict[str, Any]:
        start, end = (to_nanoseconds(stamp) / 1e9 for stamp in (request.start, request.end))
        self._ready().answer(request.mode, request.query_id, request.subsystem, start, end)
        return {}

    def _save(self, _: Any) -> dict[str, Any]:
        if not (folder := self._ready().save()):
            raise InputError(self._ledger.trouble)
        return {"message": f"saved in {folder}"}

    def _roll_back(self, _: Any) -> dict[str, Any]:
        self._ready().roll_back()
        self._drop_job()
        self._announce()
        return {"message": "rolled back; learning is paused until the learn action or an answer"}

    def _reset(self, _: Any) -> dict[str, Any]:
        return {"message": self._start_afresh()}

    def _start_afresh(self) -> str:
        if self._learner:
            self._learner.close()
        place = self._ledger.reset()
        self._drop_job()
        self._begin()
        self._announce()
        return f"the old state is set aside in {place}" if place else "there was no saved state"

    def _drop_job(self) -> None:
        """Its outcome would build on a model that has gone."""
        if self._worker and self._worker.job:
            self._worker.cancel()
        self._action.finish("aborted", message="the model was rolled back or reset")


def _query_message(query: Query) -> Any:
    start, end = (round(time * 1e6) * 1000 for time in query.stretch.times)
    about = query.question._asdict()
    shown = {name: about[name] for name in ModeQuery.get_fields_and_field_types() if name in about}
    return make(ModeQuery, id=query.id, start=start, end=end, **shown)


def main() -> int:
    return run(ModelLearner)
