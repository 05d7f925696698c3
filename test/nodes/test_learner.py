import os
import signal
from pathlib import Path

import pytest
from action_msgs.msg import GoalStatus
from hybrid_model_learning.action import Learn
from hybrid_model_learning.msg import ModeEstimates, ModeQueries, WheelFaults
from hybrid_model_learning.srv import AnswerQuery, GetQueries, SetFault
from rclpy.action import ActionClient
from rover import PATIENT, WHEELS, Driver, Health, drive, model_file, models, newest, state_at
from std_srvs.srv import Trigger

from hybrid_model_learning.nodes.messages import make
from hybrid_model_learning.nodes.topics import LATCHED


def fed(ros, driver, run, health):
    """Sends a drive, and waits until the learner has it all."""
    _, before = health.until("model_learner: learning")
    sent = driver.send(run)
    total = int(before["messages"]) + len(sent)
    health.until("model_learner: learning", lambda _, values: int(values["messages"]) >= total)
    return sent


class Goals:
    def __init__(self, ros):
        self._ros, self._client, self.feedback = ros, ActionClient(ros.node, Learn, "learn"), []
        ros.until(self._client.server_is_ready)

    def send(self, **fields):
        sent = self._client.send_goal_async(make(Learn.Goal, **fields), self.feedback.append)
        return self._ros.result(sent)

    def end(self, goal):
        ended = self._ros.result(goal.get_result_async())
        return ended.status, ended.result


def test_all_three_nodes_go_from_nothing_to_a_named_fault(ros):
    estimates = ros.listen(ModeEstimates, "/simulation/mode_estimates")
    faults = ros.listen(WheelFaults, "/simulation/wheel_faults", LATCHED)
    given = {"rover": "small", "scenario": "healthy", "speed": 12, "duration": 3000}
    nodes = ros.launch("simulation.launch.xml", **given)
    newest(ros, estimates, lambda message: message.modes == ["nominal"] * 4)
    assert estimates[-1].statuses[0] in (ModeEstimates.STATUS_LEARNING, ModeEstimates.STATUS_OK)
    assert ros.call(SetFault, "/simulation/set_fault", fault="stalled", wheel=WHEELS[3]).success
    stalled = WHEELS[3], ModeEstimates.KIND_STALLED, "stalled"
    newest(ros, faults, lambda m: stalled in [(f.subsystem, f.kind, f.mode) for f in m.faults])

    learner = nodes["model_learner"]
    (worker,) = learner.children()
    assert os.getpriority(os.PRIO_PROCESS, worker) > os.getpriority(os.PRIO_PROCESS, learner.pid)
    state = Path(learner.output.partition("state is in ")[2].split()[0])
    assert (state / "current" / "model.yaml").exists()
    for node in nodes.values():
        os.killpg(node.pid, signal.SIGINT)  # as Ctrl-C does
    for node in nodes.values():
        node.expect_exit()
    assert not state.exists()


def test_kill_9_loses_neither_the_model_nor_an_answer(ros):
    health, heard = Health(ros), models(ros)
    learner = ros.start("model_learner", PATIENT)
    sent = fed(ros, Driver(ros), drive(40), health)
    newest(ros, heard)
    (worker,) = learner.children()
    os.kill(worker, signal.SIGSTOP)  # So the answer is acknowledged, and cannot be learned yet.
    label = {"subsystem": WHEELS[0], "start": sent[80], "end": sent[120], "mode": "cruising"}
    assert ros.call(AnswerQuery, "answer_query", **label).success
    last = health.until("model_learner: learning", lambda _, v: v["answers"] == "1")[1]["model"]
    learner.kill()
    os.kill(worker, signal.SIGCONT)
    learner.expect_no_orphan(timeout=30)

    estimator = ros.start("mode_estimator")  # It needs no learner to come back.
    assert health.until("mode_estimator: model")[1]["id"] == last
    learner = ros.start("model_learner", PATIENT)
    os.kill(ros.until(learner.children)[0], signal.SIGKILL)
    named = newest(ros, heard, lambda model: "cruising" in model.yaml)
    assert named.previous_id == last
    estimator.kill()
    health = Health(ros)  # It hears nothing of the last estimator.
    ros.start("mode_estimator", {"state_dir": "temporary"})
    health.until("mode_estimator: model", lambda _, values: values["id"] == named.id)


def test_the_learn_action_rollback_and_reset(ros):
    state, health, heard = ros.folder / "state", Health(ros), models(ros)
    learner = ros.start("model_learner", PATIENT | {"model": model_file(ros), "state_dir": state})
    goals, commissioned = Goals(ros), newest(ros, heard)
    assert (commissioned.subsystems, list(commissioned.drifts)) == (WHEELS, [1.0] * 4)
    assert "no driving" in goals.end(goals.send())[1].message
    fed(ros, Driver(ros), drive(40, ("sticking", 4, 7)), health)
    newest(ros, heard, lambda model: "high_load" in model.yaml)
    status, result = goals.end(goals.send(subsystems=WHEELS[:2]))
    assert status == GoalStatus.STATUS_SUCCEEDED
    assert result.log_likelihood > result.previous_log_likelihood or not result.published
    newest(ros, heard, lambda model: model.id == result.model_id)
    assert "no subsystem 'x'" in goals.end(goals.send(subsystems=["x"]))[1].message

    # A worker that never finishes starves no callback, and can be cancelled.
    os.kill(learner.children()[0], signal.SIGSTOP)
    goal, count = goals.send(), len(goals.feedback)
    ros.until(lambda: len(goals.feedback) > count + 1)
    assert not goals.send().accepted
    assert ros.call(Trigger, "save_model").success
    ros.result(goal.cancel_goal_async())
    assert goals.end(goal)[0] == GoalStatus.STATUS_CANCELED

    undone = heard[-1]
    assert ros.call(Trigger, "roll_back_model").success
    newest(ros, heard, lambda model: model.id == undone.previous_id)
    assert not ros.call(Trigger, "roll_back_model").success
    assert "set aside" in ros.call(Trigger, "reset_learning").message
    (aside,) = (state / "set_aside").iterdir()
    assert {"model.yaml", "buffer.npz"} <= {path.name for path in aside.iterdir()}
    newest(ros, heard, lambda model: model.reason == commissioned.reason)


@pytest.mark.parametrize("signals", [(signal.SIGINT, signal.SIGINT), (signal.SIGTERM,)])
def test_a_signal_in_mid_fit_saves_and_leaves_no_orphan(ros, signals):
    given = PATIENT | {"model": model_file(ros), "state_dir": ros.folder / "state"}
    learner, health = ros.start("model_learner", given), Health(ros)
    os.kill(ros.until(learner.children)[0], signal.SIGSTOP)
    fed(ros, Driver(ros), drive(7), health)
    goals = Goals(ros)
    goals.send()
    ros.until(lambda: goals.feedback)
    assert "Warning" not in learner.stop(*signals)
    assert (ros.folder / "state" / "current" / "buffer.npz").exists()


def test_the_console_asks_and_its_answer_names_the_mode(ros):
    heard, asked = models(ros), ros.listen(ModeQueries, "mode_queries", LATCHED)
    ros.start("model_learner", PATIENT | {"model": model_file(ros)})
    console = ros.start("operator_console", {"count": 20})
    ros.until_output(console, "no more questions")
    console.expect_exit()
    fed(ros, Driver(ros), drive(20, ("sticking", 4, 7)), Health(ros))
    newest(ros, asked, lambda m: any("of high_load" in query.description for query in m.queries))
    (query,) = ros.call(GetQueries, "get_queries", count=1, subsystem=WHEELS[1]).queries
    assert query.subsystem == WHEELS[1] and len(query.candidates) == len(query.probabilities)
    assert "no question" in ros.call(AnswerQuery, "answer_query", query_id="x", mode="y").message

    console, prompts = ros.start("operator_console", {"count": 20}), 1
    while ros.until(lambda n=prompts: console.output.count("mode> ") == n):
        if "of high_load" in console.output:
            break
        console.type("")
        prompts += 1
    console.type("99")
    console.type("rubbing brake")
    console.type("q")
    assert "The numbers are 1 to" in console.expect_exit() and "Saved." in console.output
    newest(ros, heard, lambda model: "rubbing brake" in model.yaml)


def test_a_model_of_other_joints_is_set_aside(ros):
    given, heard = PATIENT | {"state_dir": ros.folder / "state"}, models(ros)
    learner = ros.start("model_learner", given)
    driver, run = Driver(ros), drive(600)
    driver.send(run, 0, 20)
    newest(ros, heard)
    learner.stop()
    learner, samples = ros.start("model_learner", given), iter(range(len(run.time)))

    def withdrawn():
        driver.publish(state_at(run, next(samples), name=[f"wheel_{n}" for n in range(4)]))
        return "new wheels (wheel_0" in learner.output

    ros.until(withdrawn)
    assert list((ros.folder / "state" / "set_aside").glob("*/model.yaml"))
