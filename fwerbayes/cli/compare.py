"""`fwerbayes compare`."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fwerbayes.cli import options
from fwerbayes.cli.options import Given
from fwerbayes.cli.permute import PERMUTE, permute_keywords
from fwerbayes.cli.posterior import POSTERIOR
from fwerbayes.errors import ShardFinished

if TYPE_CHECKING:
    from fwerbayes.models import Model
    from fwerbayes.results import Result

PAGE = "report.html"
_MOST_CALIBRATING = 1000


def check_folder(given: Given) -> Path:
    """Call this before the work."""
    from fwerbayes.reporting.page import check_target

    options.check_output(given)
    return check_target(Path(given["output"], PAGE), given["overwrite"]).parent


def _own_checkpoint(run: Given, method: str) -> Given:
    return {**run, "checkpoint": Path(run["checkpoint"], method)} if "checkpoint" in run else run


def _each_way(model: "Model", given: Given, run: Given) -> Iterator["Result"]:
    """The quickest comes first, so that a design which it refuses costs no long run."""
    from fwerbayes.bayes import posterior
    from fwerbayes.classical import correct
    from fwerbayes.permutation import permute

    test, permuting = options.TEST.take(given), permute_keywords(given)
    yield correct(model, connectivity=permuting.get("connectivity", 6), **test)
    if any(model.estimate(i).kind in ("t", "z") for i in range(len(model.contrast_names))):
        count = min(permuting.get("n_resamples", _MOST_CALIBRATING), _MOST_CALIBRATING)
        keywords = POSTERIOR.take(given) | test | _own_checkpoint(run, "bayes")
        with suppress(ShardFinished):  # The shard has its part of the permutations still to do.
            yield posterior(model, n_resamples=count, **keywords)
    else:
        click.echo("Empirical Bayes is left out: it needs a t contrast.")
    yield permute(model, **permuting, **_own_checkpoint(run, "permutation"))


def analyse_and_save(model: "Model", given: Given, folder: Path) -> list["Result"]:
    """Classical, permutation and Bayes results, each saved in a folder of its own."""
    with options.run_keywords(given) as run:
        classical, *bayes, permuted = _each_way(model, given, run)
    results = [classical, permuted, *bayes]
    for result in results:
        result.save(folder / result.method, overwrite=given["overwrite"])
    return results


@click.command("compare")
@options.OUTPUT
@options.MODEL
@PERMUTE
@POSTERIOR
@options.TEST
@click.option("--title", help="The report's title.")
@click.option("--background", metavar="FILE", help="An anatomical image.  [default: MNI152]")
@options.RUN
def command(**given: Any) -> None:
    """Classical, permutation and empirical-Bayes inference, in one report.

    IMAGES are 3D images, one 4D image, or a table. With no design, their mean is tested. Empirical
    Bayes is calibrated with as many shuffles as -n gives, up to 1,000.
    """
    folder = check_folder(given)
    from fwerbayes.reporting import report
    from fwerbayes.reporting.scenes import given_anatomy

    model = options.fit_model(given)
    looks = {name: given[name] for name in ("title", "background") if given[name]}
    given_anatomy(model.study.space, given["background"])
    results = analyse_and_save(model, given, folder)
    report(results, folder / PAGE, overwrite=given["overwrite"], **looks)
    click.echo("\n\n".join([*map(str, results), f"Open the report: {folder / PAGE}"]))
