"""The examples find what was planted, and the manual's code and links work."""

import doctest
import re
import runpy
import shutil
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import pytest

from tests.docs import example_checks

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
    names = runpy.run_path(str(path), run_name="__main__")
    getattr(example_checks, path.stem)(SimpleNamespace(**names, output=capsys.readouterr().out))


@pytest.mark.parametrize(
    "name",
    [
        "results.findings",
        "results.result",
        "results.conjunctions",
        "permutation.modalities",
        "io.spheres",
        "reporting.page",
    ],
)
def test_docstring_examples(name, scratch):
    failed, attempted = doctest.testmod(import_module(f"fwerbayes.{name}"))
    assert attempted and not failed


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page(page, scratch):
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "manual"}
    for block in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(compile(block, page.name, "exec"), namespace)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", re.sub(r"```.*?```", "", text, flags=re.DOTALL))
    assert not [link for link in links if not (page.parent / link).exists()]
