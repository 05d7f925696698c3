import sys


def test_doctor_passes_without_ros_unless_asked_for_it(hml):
    code, output, _ = hml("doctor")
    assert (code, "FAIL" in output) == (0, False), output
    assert "found on the right wheel" in output
    code, output, _ = hml("doctor", "--ros")
    assert code == 1 and "FAIL  ROS 2 nodes" in output


def test_doctor_names_a_missing_library(hml, monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    code, output, _ = hml("doctor")
    assert code == 1 and "FAIL  libraries: import of jinja2" in output
