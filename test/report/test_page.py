import csv
import json
import re
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

import hybrid_model_learning as library
from hybrid_model_learning.cli.main import main
from hybrid_model_learning.pipeline.simulated_logs import write_run
from hybrid_model_learning.results.labels import read_labels
from hybrid_model_learning.simulation.faults import Fault
from hybrid_model_learning.simulation.rovers import Rover
from hybrid_model_learning.simulation.systems import thesis_wheel, white_noise_run
from hybrid_model_learning.telemetry.tables import read_table

SCRIPT, FORMULA = "</script><script>alert(1)</script>", "=1+1"
QUOTED = '<img src=x onerror="alert(2)">, {{ 7 }} \x1b[31m'
# Machado, Oliveira and Fernandes (2009): protanopia, deuteranopia and tritanopia, in linear RGB.
SIGHTS = [
    [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
]


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    write_run(library.simulate("mixed", duration=240), folder / "day.csv")
    assert main(["learn", str(folder / "day.csv"), "--out", str(folder)]) == 0
    return folder


def shown_range(page):
    return [float(number) for number in re.findall(r"-?[\d.]+", page.inner_text("#range"))]


def download(page, path):
    with page.expect_download() as started:
        page.click("#download")
    started.value.save_as(path)
    return read_labels(path)


def test_it_opens_with_the_findings_and_has_every_part(learned, open_report):
    page, summary = open_report(learned), json.loads((learned / "summary.json").read_text())
    wheel, use = next(
        (name, found["use"]["high_load"])
        for name, found in summary["subsystems"].items()
        if "high_load" in found["use"]
    )
    words = f"{wheel}: high load {use['events']} times, {use['seconds']:.1f} s in all"
    assert words in page.inner_text("#findings")
    assert re.fullmatch("Faults on [23] of 6 wheels", page.inner_text("h1"))
    parts = page.eval_on_selector_all("section", "all => all.map(each => each.id)")
    assert parts == ["findings", "timeline", "events", "comparison", "models", "checks", "quality"]
    assert re.search(r"high_load[^\n]*\([\d.]+ to [\d.]+\)", page.inner_text("#models"))


def test_zoom_and_pan(learned, open_report):
    page = open_report(learned)
    assert shown_range(page) == pytest.approx([0, 240], abs=1)
    page.click("#zoom-in")
    assert shown_range(page) == pytest.approx([60, 180], abs=1)
    before, box = page.locator("#lanes").screenshot(), page.locator("#lanes").bounding_box()
    page.mouse.move(box["x"] + 400, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 500, box["y"] + 50)
    page.mouse.up()
    start, end = shown_range(page)
    assert 60 < start < end < start + 12
    assert page.locator("#lanes").screenshot() != before
    page.press("#lanes", "ArrowRight")
    assert shown_range(page)[0] > start
    page.dblclick("#lanes")
    assert shown_range(page) == pytest.approx([0, 240], abs=1)


def test_jump_relabel_and_learn_from_the_download(learned, open_report, hml, tmp_path):
    page = open_report(learned)
    page.locator("[data-show=high_load]").first.click()
    row = page.locator("#event-table tr.chosen")
    page.click("#zoom-all")
    row.locator("button").click()
    row.locator("input").fill("gravel in the hub")
    (label,) = download(page, tmp_path / "labels.csv")

    events = read_labels(learned / "events.csv")
    assert (*label[:4], "high_load") in [event[:5] for event in events]
    first, last = np.add(shown_range(page), events[0].start)
    assert first < label.start < label.end < last < first + 40

    labels = ("--labels", tmp_path / "labels.csv")
    assert hml("learn", learned / "day.csv", *labels, "--out", tmp_path / "again")[0] == 0
    assert "gravel in the hub" in open_report(tmp_path / "again").inner_text("#findings")


def test_modes_differ_for_the_colour_blind_and_by_hatch(learned, open_report):
    looks = open_report(learned).evaluate("Object.values(KIND_LOOKS)")
    colours = np.array([list(bytes.fromhex(colour[1:])) for colour, _ in looks]) / 255
    for sight in SIGHTS:
        seen = (colours**2.2 @ np.transpose(sight)).clip(0, 1) ** (1 / 2.2)
        assert min(np.linalg.norm(a - b) for a, b in combinations(seen, 2)) > 0.2
    hatches = [hatch for _, hatch in looks[2:]]
    assert len(set(hatches) - {0}) == 4


def test_an_hour_of_six_wheels_at_100_hz_is_small_and_loses_no_event(open_report, tmp_path):
    rover = Rover(rate=100.0)
    run = library.simulate("mixed", rover=rover, duration=200)
    model = library.learn(current=run.current, velocity=run.velocity, period=0.01).model
    current, velocity = (np.tile(each, (18, 1)) for each in (run.current, run.velocity))
    result = library.estimate(model, current=current, velocity=velocity)
    result.logs[0].tracks["wheel_2"].modes[200_001] = model.subsystems["wheel_2"].names.index(
        "unknown"
    )
    result.save(tmp_path)
    assert (tmp_path / "report.html").stat().st_size < 6e6

    page = open_report(tmp_path)
    page.select_option("#which-mode", label="every mode")
    assert page.inner_text("#count").endswith(f"of {len(read_table(tmp_path / 'events.csv'))}")
    # That one sample is still drawn, with the whole hour in view.
    pixel = "[...pen.getImageData(xOf(200001), view.log.lanes[1].top + TITLE + 4, 1, 1).data]"
    assert page.evaluate(pixel) == [0xF0, 0xE4, 0x42, 255]


def test_names_stay_text(open_report, hml, tmp_path):
    run = library.simulate(duration=90, rover="small", faults=[Fault(0, "sticking", 20, 50)])
    names, log = (SCRIPT, FORMULA, QUOTED, "@SUM(A1)"), tmp_path / "=<script>alert(3).csv"
    write_run(replace(run, names=tuple("abcd")), log)
    wheels = {
        name: {"current": f"{w}_current", "velocity": f"{w}_velocity"}
        for name, w in zip(names, "abcd", strict=True)
    }
    (tmp_path / "rover.yaml").write_text(json.dumps({"subsystems": wheels}))
    assert hml("learn", log, "--config", tmp_path / "rover.yaml", "--out", tmp_path / "a")[0] == 0
    model = (tmp_path / "a" / "model.yaml").read_text().replace("high_load:", "'+<b>x':")
    model = model.replace("mode: high_load", "mode: '+<b>x'")
    (tmp_path / "a" / "model.yaml").write_text(model)
    code, out, _ = hml("estimate", tmp_path / "a", log, "--out", tmp_path / "b")
    assert code == 0 and "\x1b" not in out
    assert all(text in out for text in (SCRIPT, FORMULA, "\\x1b[31m", "+<b>x"))

    page = open_report(tmp_path / "b")
    assert page.locator("script").count() == 2 and not page.locator("img, b b").count()
    assert page.title() == f"Modes in {log.name}"
    assert f"{SCRIPT}: +<b>x" in page.inner_text("#findings")
    assert all(name in page.text_content("#comparison") for name in names)
    page.select_option("#which-mode", label="every mode")
    typed = ["-2+3", '"<i>", too', "'=A1", "señal"]
    for index, text in enumerate(typed):
        page.select_option("#which-subsystem", str(index))
        page.locator("#event-table input").first.fill(text)
    labels = download(page, tmp_path / "labels.csv")
    assert {(each.log, each.subsystem, each.mode) for each in labels} == {
        (log.name, *pair) for pair in zip(names, typed, strict=True)
    }
    assert {each.subsystem for each in read_labels(tmp_path / "b" / "events.csv")} == set(names)
    for table in ("labels.csv", "b/events.csv", "b/modes.csv"):
        with (tmp_path / table).open(encoding="utf-8", newline="") as file:
            assert not any(cell[:1] in "=+-@" for row in csv.reader(file) for cell in row)


def test_a_system_with_states_and_a_guard_over_several_logs(open_report, tmp_path):
    from hybrid_model_learning.model.features import Feature
    from hybrid_model_learning.pipeline.models import Model, Subsystem
    from hybrid_model_learning.settings.logs import SubsystemSignals

    signals = SubsystemSignals(outputs=("velocity",), inputs=("voltage",))
    motor = Subsystem(signals, thesis_wheel(), {"voltage": Feature("voltage")})
    runs = [white_noise_run(thesis_wheel(), count, count, 2.0) for count in (300, 1, 700)]
    outputs, inputs = [run.outputs for run in runs], [run.inputs for run in runs]
    result = library.estimate(Model({"motor": motor}, 0.1), outputs, inputs)
    result.save(tmp_path)
    guard = "rolling turns into stuck 5 times as often when velocity > 0"
    assert guard in repr(result)

    page = open_report(tmp_path)
    assert guard in page.inner_text("#findings")
    assert "rolling → stuck\t1.0 s\t0.2 s" in page.inner_text("#models")
    for name, seconds in (("log_2", 0.1), ("log_3", 70)):
        page.click(f"#history >> text={name}")
        assert shown_range(page) == pytest.approx([0, seconds])
