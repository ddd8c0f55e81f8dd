"""`fwerbayes correct`."""

import re
from typing import Any

import click

from fwerbayes.cli import fitting, options
from fwerbayes.cli.options import Group


def _numbers(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    try:
        return None if text is None else [float(word) for word in re.findall(r"[^,\s]+", text)]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a list of numbers, such as 3,40.") from None


CORRECT = Group(
    "Classical inference",
    click.option(
        "--cluster-p",
        type=float,
        help="Forming p for each tail. Adds cluster-level and set-level p, which can be liberal.",
    ),
    click.option("--connectivity", type=int, help="6, 18 or 26 neighbours.  [default: 6]"),
    click.option(
        "--fwhm",
        metavar="MM|X,Y,Z",
        callback=_numbers,
        help="The noise's smoothness.  [default: from a model's residuals]",
    ),
)

_FAMILY = Group(
    "Classical inference",
    click.option(
        "--family",
        type=click.Choice(["all", "contrast"]),
        help="Correct over all contrasts, or each on its own.  "
        "[default: all with --each, else contrast]",
    ),
)

_MAP = Group(
    "A bare map",
    click.option(
        "--kind",
        type=click.Choice(["z", "t", "F", "chi2"], case_sensitive=False),
        help="A map's statistic.  [default: from --df, the header or the name]",
    ),
    click.option(
        "--df",
        metavar="N|N,M",
        callback=_numbers,
        help="A map's degrees of freedom.  [default: from the header]",
    ),
)


@click.command("correct", cls=options.Command)
@options.OUTPUT
@fitting.model_options
@CORRECT
@_FAMILY
@_MAP
@options.TEST
def command(**given: Any) -> None:
    """Bonferroni, Holm, FDR and random field corrections.

    IMAGES are 3D images, one 4D image, or a table; with no design, their mean is tested. A single
    3D image is a map of z, t, F or chi-square values.
    """
    options.check_output(given)
    from fwerbayes.classical import correct

    source, keywords = fitting.model_or_map(given, _MAP.take(given))
    keywords |= CORRECT.take(given) | _FAMILY.take(given) | options.TEST.take(given)
    options.finish(correct(source, **keywords), given)
