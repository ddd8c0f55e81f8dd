"""`report`: one HTML page that needs nothing but a browser."""

import html
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fwerbayes import __version__
from fwerbayes.errors import InputError
from fwerbayes.models.base import contrast_position
from fwerbayes.results.folders import check_output, safe_names, staged, writing
from fwerbayes.results.summary import describe_data

MAX_PICTURED = 12
_MARK = b'<meta name="generator" content="fwerbayes '


def check_target(path: str | os.PathLike[str], overwrite: bool) -> Path:
    """An earlier report may be replaced, since its results can make it again."""
    if not isinstance(path, str | os.PathLike) or Path(path).expanduser().is_dir():
        raise InputError(
            f"Cannot save a report as {path}. Give a file's name, such as report.html."
        )
    target = Path(path).expanduser()
    check_output(target.parent, overwrite=True)
    with writing(target):
        if target.exists() and not overwrite:
            with target.open("rb") as file:
                start = file.read(200)
            if start and _MARK not in start:
                raise InputError(
                    f"{target} exists and is not a report. Give another name, or overwrite=True."
                )
    return target


@dataclass(frozen=True, repr=False)
class Report:
    """The page's `html`, its `methods` paragraph with references, and `figures` by file name."""

    html: str
    methods: str
    figures: dict[str, bytes]

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        target = check_target(path, overwrite)
        with staged(target.parent) as scratch:
            (scratch / target.name).write_text(self.html, "utf-8", errors="backslashreplace")
        return target

    def __repr__(self) -> str:
        return f"<Report with {len(self.figures)} figures, {len(self.html) / 1e6:.1f} MB>"

    def _repr_html_(self) -> str:
        # In a frame without an address, a link to a section would load the notebook into it.
        page = self.html.replace("</head>", "<style>nav { display: none; }</style></head>", 1)
        return (
            '<iframe sandbox="allow-scripts allow-downloads" title="Report" style="width: 100%; '
            f'height: 800px; border: 0" srcdoc="{html.escape(page)}"></iframe>'
        )


def _chosen(names: list[str], wanted: Any) -> list[str]:
    if wanted is None:
        return names
    wanted = [wanted] if isinstance(wanted, str | int) else list(wanted)
    if not wanted:
        raise InputError("contrasts is empty. Name at least one, or leave it out to show all.")
    return list(dict.fromkeys(names[contrast_position(names, each)] for each in wanted))


def _contents(results: Any, contrasts: Any, background: Any, truth: Any) -> dict[str, Any]:
    from fwerbayes.reporting import methods, sections, viewer
    from fwerbayes.reporting.comparison import Comparison
    from fwerbayes.reporting.scenes import Scene

    comparison = Comparison(results, truth)
    names = _chosen(comparison.contrasts, contrasts)
    scene = Scene(comparison.space, background, comparison.truth)
    fullest = max(comparison.results, key=lambda result: result.space.n_elements)
    designed = next((r for r in comparison.results if "design" in r.dataset.coords), None)
    return {
        "data": describe_data(fullest),
        "notes": list(dict.fromkeys(n for r in comparison.results for n in r.record("notes"))),
        "has_truth": truth is not None,
        "nouns": comparison.space.nouns,
        "sections": [
            sections.contrast_section(comparison, name, stem, scene if i < MAX_PICTURED else None)
            for i, (name, stem) in enumerate(zip(names, safe_names(names), strict=True))
        ],
        "grid": scene.grid and viewer.grid_data(scene.grid),
        "design": designed and sections.design_section(designed),
        "coverage": designed and scene.coverage(designed.dataset.sizes["observation"]),
        "methods": methods.describe(comparison.results),
        "provenance": sections.provenance(comparison),
    }


def report(
    results: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    title: str = "Family-wise inference",
    contrasts: Sequence[int | str] | int | str | None = None,
    background: Any = "auto",
    truth: Any = None,
    atlas: Any = None,
    remarks: Sequence[str] = (),
    overwrite: bool = False,
) -> Report:
    """Show results of one study side by side, on a page that works offline.

    results: one or several results, or the folders that they were saved in.
    path: where to save the page. In a notebook, the returned report shows itself.
    contrasts: the names or positions of those to show; by default all.
    background: an anatomical image in the data's space, or None for the mask. "auto" takes the
        MNI template for data in that space.
    truth: a simulation's map of true effects, against which each correction is scored.
    overwrite: replace a file that is not an earlier report.
    """
    import jinja2

    if path is not None:
        check_target(path, overwrite)
    contents = _contents(results, contrasts, background, truth)
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("page.html")
    page = template.render(contents, title=title, version=__version__, max_pictured=MAX_PICTURED)
    pictures = [contents["coverage"]]
    for section in contents["sections"]:
        pictures += [section.get("maps"), *section.get("histograms", ())]
    methods = "\n\n".join([contents["methods"].text, *contents["methods"].references])
    made = Report(
        page, methods, {picture.file: picture.contents for picture in pictures if picture}
    )
    if path is not None:
        made.save(path, overwrite=overwrite)
    return made
