import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_reference_is_that_of_the_schema():
    lines = runpy.run_path(str(ROOT / "scripts" / "write_reference.py"))["reference"]()
    assert (ROOT / "docs" / "reference.md").read_text() == "\n".join(lines) + "\n", "make reference"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)[^)]*\)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_methods_name_functions_that_exist():
    named = re.findall(r"`(\w+/\w+\.py)`: `(\w+)`", (ROOT / "docs" / "methods.md").read_text())
    assert len(named) > 15
    for path, name in named:
        assert re.search(
            rf"^(def|class) {name}\b", (ROOT / "hybrid_model_learning" / path).read_text(), re.M
        )


def test_the_python_quick_start_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.S)
    exec("\n".join(blocks), {})
    assert "high_load" in capsys.readouterr().out
