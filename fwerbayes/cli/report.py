"""`fwerbayes report`."""

from pathlib import Path
from typing import Any

import click

from fwerbayes.cli import options
from fwerbayes.cli.options import Given, Group
from fwerbayes.errors import InputError

REPORT = Group(
    "The report",
    click.option("--title", help="The page's heading."),
    click.option("--background", metavar="FILE", help="An anatomical image.  [default: MNI152]"),
    click.option("--units", help="The units of the data, such as mm."),
)

_OUTPUT = Group(
    "Output",
    click.option("-o", "--output", required=True, metavar="FILE", help="The HTML page."),
    click.option(
        "--figure",
        metavar="FILE",
        help="Also draw the first result and contrast for a paper, as .pdf, .svg or .png.",
    ),
    click.option("--overwrite", is_flag=True, help="Replace files of those names."),
)

_CONTENT = Group(
    "The report",
    click.option(
        "--contrasts",
        "--contrast",
        multiple=True,
        help="Show this one. Repeatable.  [default: all]",
    ),
    click.option("--atlas", multiple=True, metavar="FILE", help="Labels for peaks and clusters."),
    click.option("--truth", metavar="FILE", help="A simulation's true effects, to score against."),
    click.option(
        "--remarks", "--remark", multiple=True, help="A sentence for the top. Repeatable."
    ),
)


def _check_figure(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() not in (".pdf", ".svg", ".png"):
        raise InputError(f"--figure {path} has no known format. End it in .pdf, .svg or .png.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Give another name, or --overwrite.")


def _draw(path: Path, given: Given) -> None:
    from fwerbayes.results import load

    contrast = (*given["contrasts"], 0)[0]
    figure = load(given["results"][0]).plot(
        None, contrast, background=given["background"] or "auto"
    )
    try:
        figure.savefig(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Check its folder.") from None


@click.command("report", cls=options.Command)
@click.argument("results", nargs=-1, required=True)
@_OUTPUT
@REPORT
@_CONTENT
def command(**given: Any) -> None:
    """A page with figures and methods, from saved results.

    RESULTS are the folders of saved results of one study.
    """
    from fwerbayes.reporting import report

    if figure := given["figure"] and Path(given["figure"]).expanduser():
        _check_figure(figure, given["overwrite"])
    keywords = REPORT.take(given) | _CONTENT.take(given)
    report([*given["results"]], given["output"], overwrite=given["overwrite"], **keywords)
    if figure:
        _draw(figure, given)
    click.echo(f"Open the report: {given['output']}")
