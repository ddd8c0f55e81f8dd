"""Run the worked studies and rewrite their output and figures: python docs/studies/refresh.py

A page's `python` and `sh` blocks run in order. A `text` block holds what the block before it
printed, and the page's figure is the `figure.png` that its code saved.
"""

import contextlib
import io
import os
import re
import runpy
import shlex
import sys
import tempfile
import textwrap
from pathlib import Path
from unittest.mock import patch

from PIL import Image

from fwerbayes.cli import cli

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted(ROOT.glob("docs/studies/*.md"))
BLOCK = re.compile(r"^```(python|sh|text)\n(.*?)^```", re.DOTALL | re.MULTILINE)
WIDTH = 95


def _shell(script: str) -> None:
    """Commands run in this process, which has already loaded the libraries."""
    for line in script.replace("\\\n", " ").splitlines():
        match shlex.split(line, comments=True):
            case ["cd", folder]:
                os.chdir(folder)
            case ["python", program, *arguments]:
                with patch.object(sys, "argv", [program, *arguments]):
                    runpy.run_path(str(ROOT / program), run_name="__main__")
            case ["fwerbayes", *arguments]:
                cli.main(arguments, standalone_mode=False)
            case _:
                raise ValueError(f"Cannot run {line!r}.")


def _for_the_page(printed: str) -> str:
    # The device, and the paths' separator, are this machine's and not the study's.
    lines = (line for line in printed.splitlines() if not line.startswith("Device:"))
    wrapped = (textwrap.fill(line, WIDTH, break_on_hyphens=False) for line in lines)
    return "\n".join(wrapped).replace(os.sep, "/") + "\n"


def run(page: Path) -> tuple[str, dict]:
    """The page with today's output, and the names that its code made. It ends in their folder."""
    names, printed = {"__name__": "manual"}, ""

    def renewed(block: re.Match) -> str:
        nonlocal printed
        language, code = block.groups()
        if language == "text":
            return f"```text\n{_for_the_page(printed)}```"
        with contextlib.redirect_stdout(io.StringIO()) as output:
            _shell(code) if language == "sh" else exec(compile(code, page.name, "exec"), names)
        printed = output.getvalue()
        return block[0]

    return BLOCK.sub(renewed, page.read_text("utf-8")), names


if __name__ == "__main__":
    for page in PAGES:
        if sys.argv[1:] and page.stem not in sys.argv[1:]:
            continue
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            page.write_text(run(page)[0], "utf-8")
            # A palette keeps the repository small.
            figure = Image.open("figure.png").convert("RGB").quantize(method=Image.MAXCOVERAGE)
            figure.save(ROOT / "docs" / "images" / f"{page.stem}.png", optimize=True)
        print("Rewrote", page.relative_to(ROOT))
