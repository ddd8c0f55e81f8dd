"""The manual, built from the repository's root: sphinx-build -W -c docs . build/manual

Its pages are plain Markdown. The README is the front page, and its tables of pages give the menu.
"""

import inspect
import pkgutil
import re
import shutil
import sys
from pathlib import Path

import fwerbayes

DOCS = Path(__file__).parent
sys.path.insert(0, str(DOCS))
import public_names  # noqa: E402

project, release = "fwerbayes", fwerbayes.__version__
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/**"]
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
myst_heading_anchors = 3
highlight_language = "none"
smartquotes = False  # Quoted options must survive being copied.

html_theme = "furo"
html_title = f"fwerbayes {release}"
html_theme_options = {"light_css_variables": {"code-font-size": "75%"}}
html_show_copyright = html_copy_source = False

default_role = "code"
autodoc_typehints = "none"  # The docstrings give the types in words.
autosummary_generate = numpydoc_show_class_members = False


def _reference_page(name: str) -> str:
    kind = "class" if inspect.isclass(pkgutil.resolve_name(name)) else "function"
    module, _, short = name.rpartition(".")
    members = ", ".join(member.rpartition(".")[2] for member in public_names.members(name))
    options = f"   :members: {members}\n   :inherited-members:\n" if members else ""
    heading = f"{short}\n{'=' * len(short)}"
    return f"{heading}\n\n.. currentmodule:: {module}\n\n.. auto{kind}:: {short}\n{options}"


def _write_reference(app) -> None:
    folder = DOCS / "reference"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name in public_names.functions_and_classes():
        (folder / f"{name}.rst").write_text(_reference_page(name), "utf-8")


def _menu(readme: str) -> str:
    trees = ""
    for part in readme.partition("\n## Manual")[2].split("\n### ")[1:]:
        caption, _, table = part.partition("\n")
        pages = "\n".join(re.findall(r"\]\((\S+)\.md\)", table))
        trees += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n{pages}\n```\n"
    return trees


def _table_of_names(marker: re.Match) -> str:
    names = [n for n in public_names.functions_and_classes() if n.startswith(f"{marker[1]}.")]
    # Functions come before classes, and the top of the package before the rest.
    names.sort(key=lambda name: (name.count("."), name.swapcase()))
    rows = "".join(f"   ~{name}\n" for name in names)
    table = f".. autosummary::\n   :toctree: reference\n   :nosignatures:\n\n{rows}"
    return f"```{{eval-rst}}\n{table}```"


def _complete(app, page: str, source: list[str]) -> None:
    if page == root_doc:
        source[0] += _menu(source[0])
    source[0] = re.sub(r"<!-- The names of (\w+) -->", _table_of_names, source[0])


def _front_page(app, error) -> None:
    if not error and app.builder.name == "html":
        shutil.copy(app.outdir / "README.html", app.outdir / "index.html")


def setup(app) -> None:
    app.connect("builder-inited", _write_reference)
    app.connect("source-read", _complete)
    app.connect("build-finished", _front_page)
