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
from fwerbayes.results.findings import encodable
from fwerbayes.results.folders import check_output, safe_names, staged, writing
from fwerbayes.results.tables import PEAK_DISTANCE_MM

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
    """The page that `report` made. In a notebook, it shows itself.

    Attributes
    ----------
    html : str
        The whole page.
    methods : str
        The methods paragraphs, with their references.
    figures : dict of bytes
        Each figure's PNG or SVG file, by its name.

    Examples
    --------
    >>> import fwerbayes as fb
    >>> list(fb.report(fb.correct([0.3, -1.2, 4.1], kind="z")).figures)
    ['c1_maps.png']
    """

    html: str
    methods: str
    figures: dict[str, bytes]

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Write the page.

        Parameters
        ----------
        path : path
            The file's name.
        overwrite : bool
            Replace a file that is not an earlier report.

        Returns
        -------
        pathlib.Path
            The file.

        Examples
        --------
        >>> import fwerbayes as fb
        >>> fb.report(fb.correct([0.3, -1.2, 4.1], kind="z")).save("page.html").name
        'page.html'
        """
        target = check_target(path, overwrite)
        with staged(target.parent) as scratch:
            (scratch / target.name).write_text(self.html, "utf-8")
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


def report(
    results: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    title: str = "Family-wise inference",
    contrasts: Sequence[int | str] | int | str | None = None,
    background: Any = "auto",
    truth: Any = None,
    atlas: Any = None,
    units: str | None = None,
    remarks: Sequence[str] = (),
    overwrite: bool = False,
) -> Report:
    """Show results of one study side by side, on a page that works offline.

    Parameters
    ----------
    results : Result, path, or a list of up to 12
        Results, or the folders that they were saved in. They must share a grid or mesh.
    path : path, optional
        Where to save the page.
    title : str
        The page's heading.
    contrasts : optional
        The names or positions of those to show; by default all. Up to 12 get figures, those with
        findings first.
    background : optional
        An anatomical image in the data's space, or None for the mask. "auto" takes the MNI
        template if the header says MNI, or says "aligned" and the mask lies in its brain.
    truth : optional
        A simulation's map of true effects, against which each correction is scored.
    atlas : optional
        Labels for the peaks and clusters, as for `Result.clusters`.
    units : str, optional
        The units of the data, such as "mm", to print beside the effects.
    remarks : sequence of str
        Sentences of your own, for the top of the page.
    overwrite : bool
        Replace a file that is not an earlier report.

    Returns
    -------
    Report
        With the page's ``html``, its ``methods`` and its ``figures``.

    Examples
    --------
    >>> import fwerbayes as fb
    >>> result = fb.correct(fb.fit([[9.0, 0.0], [9.1, 1.0], [9.2, -1.0]]))
    >>> "one-sample t-test" in fb.report(result, "report.html").methods
    True
    """
    # These load matplotlib, which nothing but a report should have to wait for.
    import jinja2

    from fwerbayes.reporting import methods, sections, viewer
    from fwerbayes.reporting.comparison import Comparison
    from fwerbayes.reporting.scenes import Scene

    if path is not None:
        check_target(path, overwrite)
    comparison = Comparison(results, truth=truth, atlas=atlas, units=units)
    names = _chosen(comparison.contrasts, contrasts)
    scene = Scene(comparison.space, background, comparison.truth)
    is_empty = {n: not any(r.has_findings for r in comparison.readings(n)) for n in names}
    scenes = dict.fromkeys(sorted(names, key=is_empty.__getitem__)[:MAX_PICTURED], scene)
    shown = [
        sections.contrast_section(comparison, name, stem, scenes.get(name))
        for name, stem in zip(names, safe_names(names), strict=True)
    ]
    study, written = (
        sections.study_section(comparison, scene),
        methods.describe(comparison.results, units),
    )
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    page = (
        jinja2.Environment(loader=loader, autoescape=True)
        .get_template("page.html")
        .render(
            title=title,
            remarks=[remarks] if isinstance(remarks, str) else list(remarks),
            sections=shown,
            study=study,
            methods=written,
            provenance=sections.provenance(comparison),
            grid=scene.grid and viewer.grid_data(scene.grid),
            has_truth=truth is not None,
            nouns=comparison.space.nouns,
            version=__version__,
            max_pictured=MAX_PICTURED,
            peak_distance=PEAK_DISTANCE_MM,
        )
    )
    pictures = [study.get("coverage"), study.get("noise"), *(each.get("maps") for each in shown)]
    pictures += [p for each in shown for part in each["parts"] for p in part["histograms"]]
    made = Report(
        encodable(page),
        "\n\n".join([written.text, *written.references]),
        {picture.file: picture.contents for picture in pictures if picture},
    )
    if path is not None:
        made.save(path, overwrite=overwrite)
    return made
