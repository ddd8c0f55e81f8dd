"""The examples and the manual's code run, and the manual's links lead somewhere."""

import re
import runpy
import shutil
import sys
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    matplotlib.use("agg")
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(path, scratch, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(path)])
    runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out or len(list(scratch.iterdir())) > 1


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page(page, scratch):
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "manual"}
    for block in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(compile(block, page.name, "exec"), namespace)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", re.sub(r"```.*?```", "", text, flags=re.DOTALL))
    assert not [link for link in links if not (page.parent / link).exists()]
