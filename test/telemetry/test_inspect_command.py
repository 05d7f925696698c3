import json
import shlex

import numpy as np
from telemetry.made_bags import wheel_messages, write_bag


def test_topics_gaps_wheels_and_the_next_command(hml, tmp_path):
    messages = wheel_messages(401, period=0.05)
    bag = write_bag(tmp_path / "it's a; bag", messages[:100] + messages[201:])
    code, out, err = hml("inspect", bag, "--json")
    found = json.loads(out)
    assert code == 0 and "long gaps" in err
    assert found["topics"] == [
        {"name": "/joint_states", "type": "sensor_msgs/msg/JointState", "messages": 300,
         "rate": 20, "gaps": 1, "longest_gap": 5.1}
    ]  # fmt: skip
    assert [(w["side"], w["fault_seen_within"]) for w in found["wheels"]] == [
        ("left", 0.25),
        ("right", 0.25),
    ]
    assert shlex.split(found["learn"])[:3] == ["hml", "learn", str(bag)]
    text = hml("inspect", bag)[1]
    assert found["learn"] in text and "about 0.25 s" in text and "1, up to 5.1 s" in text


def test_slow_current_delays_a_fault_and_fast_current_has_a_floor(hml, tmp_path):
    for every, delay in ((1, 0.1), (200, 5)):
        rows = [f"{k / 200},{'' if k % every else 1},2" for k in range(1000)]
        (tmp_path / "log.csv").write_text("\n".join(["time,current,velocity", *rows]))
        (wheel,) = json.loads(hml("inspect", tmp_path / "log.csv", "--json")[1])["wheels"]
        assert (wheel["current_rate"], wheel["fault_seen_within"]) == (200 / every, delay)


def test_dead_channels_are_named_and_names_stay_text(hml, tmp_path):
    messages = wheel_messages(20, names=["wheel\x1b[2J"])
    for *_, message in messages:
        message.effort = np.zeros(0)
    code, out, err = hml("inspect", write_bag(tmp_path / "bag", messages))
    assert code == 0 and "effort" in err and "empty" in err
    assert "hml learn" not in out and "\x1b" not in out + err


def test_no_wheels_is_no_error_and_no_file_is(hml, tmp_path):
    (tmp_path / "log.csv").write_text("time,u,y,note\n0,1,2,a\n1,1,3,b\n")
    code, out, _ = hml("inspect", tmp_path / "log.csv")
    assert code == 0 and "No wheels found" in out
    code, out, err = hml("inspect", tmp_path / "absent")
    assert (code, out, err.count("\n")) == (2, "", 1)
