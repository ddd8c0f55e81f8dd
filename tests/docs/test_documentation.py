"""The examples find what was planted, and the manual's code and links work."""

import re
import runpy
import sys
from types import SimpleNamespace

import pytest

from tests.docs import example_checks
from tests.docs.conftest import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(path, scratch, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(path)])
    names = runpy.run_path(str(path), run_name="__main__")
    getattr(example_checks, path.stem)(SimpleNamespace(**names, output=capsys.readouterr().out))


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page(page, scratch):
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "manual"}
    for block in re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        exec(compile(block, page.name, "exec"), namespace)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", re.sub(r"```.*?```", "", text, flags=re.DOTALL))
    assert not [link for link in links if not (page.parent / link).exists()]
