"""`fwerbayes combine`."""

from typing import Any

import click

from fwerbayes.cli import fitting, modalities, options
from fwerbayes.cli.permute import PERMUTE, permute_keywords


@click.command(
    "combine",
    short_help="Test whether any of several modalities has an effect.",
    cls=options.Command,
)
@options.OUTPUT
@fitting.model_options
@click.option(
    "--method",
    type=click.Choice(["fisher", "stouffer"]),
    default="fisher",
    help="Fisher's finds effects of any signs, and Stouffer's of one.  [default: fisher]",
)
@PERMUTE
@options.TEST
@options.RUN
def command(**given: Any) -> None:
    """Test at each element whether any of several modalities has an effect.

    IMAGES are NAME=FILES for each modality, such as fa='fa/*.nii.gz' md='md/*.nii.gz'. They share
    their grid, the table and the design.
    """
    options.check_output(given)
    from fwerbayes.permutation import combine, permute

    model = combine(modalities.fit_models(given), given["method"])
    with options.run_keywords(given) as run:
        result = permute(model, **permute_keywords(given), **run)
    options.finish(result, given)


modalities.for_each_model(command)
