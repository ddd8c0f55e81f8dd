"""`fwerbayes permute`."""

import re
from typing import Any

import click

from fwerbayes.cli import fitting, options
from fwerbayes.cli.options import Given, Group

PERMUTE = Group(
    "Permutation",
    click.option(
        "--statistics",
        "--statistic",
        multiple=True,
        help="Any of voxel, cluster, tfce and uncorrected, with commas.  [default: voxel,tfce]",
    ),
    click.option("-n", "--n-resamples", type=int, help="Shuffles.  [default: 10000]"),
    click.option("--cluster-p", type=float, help="Forming p for each tail.  [default: 0.001]"),
    click.option("--cluster-threshold", type=float, help="Forming value of the statistic."),
    click.option("--connectivity", type=int, help="6, 18 or 26 neighbours.  [default: 6]"),
    click.option(
        "--family",
        type=click.Choice(["all", "contrast"]),
        help="Correct over all contrasts, or within each.  [default: all]",
    ),
    click.option(
        "--shuffle",
        metavar="auto|flip|permute|FILE",
        help="The null. A file has a row of signs, or of row numbers from 0, for each shuffle.  "
        "[default: auto, from the design and the residuals]",
    ),
    click.option(
        "--nuisance",
        type=click.Choice(["auto", "freedman-lane"]),
        help="Freedman-Lane is FSL's and PALM's method.  [default: auto]",
    ),
    click.option("--tfce-e", type=float, help="TFCE's exponent of extent.  [default: 0.5]"),
    click.option("--tfce-h", type=float, help="TFCE's exponent of height.  [default: 2]"),
    click.option("--tfce-steps", type=int, help="Sum TFCE in steps.  [default: exact]"),
    click.option("--tfce-step-size", type=float, help="Sum TFCE in steps of this height."),
    click.option("--variance-smoothing", type=float, metavar="MM", help="Sigma, for pseudo-t."),
)


def permute_keywords(given: Given) -> Given:
    keywords = PERMUTE.take(given)
    if "statistics" in keywords:
        keywords["statistics"] = re.findall(r"[^,\s]+", " ".join(keywords["statistics"]).lower())
    if keywords.get("shuffle", "auto") not in ("auto", "flip", "permute"):
        from fwerbayes.io.matrices import is_matrix_file, read_matrix

        if is_matrix_file(file := keywords["shuffle"]):
            keywords["shuffle"] = read_matrix(file, "shuffles").values
    return keywords | options.TEST.take(given)


@click.command("permute", cls=options.Command)
@options.OUTPUT
@fitting.model_options
@PERMUTE
@options.TEST
@options.RUN
def command(**given: Any) -> None:
    """Permutation inference for voxels, clusters and TFCE.

    IMAGES are 3D images, one 4D image, or a table. With no design, their mean is tested.
    """
    options.check_output(given)
    from fwerbayes.permutation import permute

    model = fitting.fit_model(given)
    with options.run_keywords(given) as run:
        result = permute(model, **permute_keywords(given), **run)
    options.finish(result, given)
