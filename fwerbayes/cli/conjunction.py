"""`fwerbayes conjunction`."""

from typing import Any

import click

from fwerbayes.cli import options


@click.command("conjunction", cls=options.Command)
@options.OUTPUT
@click.argument("results", nargs=-1, required=True)
@click.option(
    "--contrast",
    "--contrasts",
    multiple=True,
    help="Take this one from each result. Repeat for several.  [default: all]",
)
def command(**given: Any) -> None:
    """Where every contrast survives.

    RESULTS are the folders of saved results: several, or one with several contrasts.
    """
    options.check_output(given)
    from fwerbayes.results import conjunction

    folders = {folder: folder for folder in given["results"]}
    options.finish(conjunction(folders, given["contrast"] or None), given)
