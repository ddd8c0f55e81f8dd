"""`fwerbayes compare`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fwerbayes.cli import fitting, options
from fwerbayes.cli.options import Given
from fwerbayes.cli.permute import PERMUTE, permute_keywords
from fwerbayes.cli.posterior import POSTERIOR
from fwerbayes.cli.report import REPORT
from fwerbayes.errors import NoParametricTest, TooSkewedToFlip

if TYPE_CHECKING:
    from fwerbayes.models import Model
    from fwerbayes.results import Result

PAGE = "report.html"
_MOST_CALIBRATING = 1000


def check_folder(given: Given) -> Path:
    """Call this before the work."""
    from fwerbayes.results.saving import check_folder

    return check_folder(given["output"], given["overwrite"], comparison=True)


def _own_checkpoint(run: Given, method: str) -> Given:
    return {**run, "checkpoint": Path(run["checkpoint"], method)} if "checkpoint" in run else run


def analyse(model: "Model", given: Given) -> tuple[list["Result"], list[str]]:
    """The results of permutation, classical and Bayesian inference, and why any is left out."""
    from fwerbayes.bayes import posterior
    from fwerbayes.classical import correct
    from fwerbayes.permutation import permute
    from fwerbayes.resampling import run_each

    test, permuting = options.TEST.take(given), permute_keywords(given)
    classical, omissions = [], []
    # The quickest comes first, so that a design which it refuses costs no long run.
    try:
        classical.append(correct(model, connectivity=permuting.get("connectivity", 6), **test))
    except NoParametricTest as refusal:
        omissions.append(f"Classical inference is left out. {refusal}")

    def bayesian(**keywords: Any) -> "Result | None":
        try:
            return posterior(model, **keywords)
        except (NoParametricTest, TooSkewedToFlip) as refusal:
            omissions.append(f"Empirical Bayes is left out. {refusal}")
            return None

    with options.run_keywords(given) as run:
        analyses: list[Callable[[], Any]] = []
        if any(model.estimate(i).kind in ("t", "z") for i in range(len(model.contrast_names))):
            count = min(permuting.get("n_resamples", _MOST_CALIBRATING), _MOST_CALIBRATING)
            keywords = POSTERIOR.take(given) | test | _own_checkpoint(run, "bayes")
            keywords["family"] = permuting.get("family", "all")
            analyses.append(partial(bayesian, n_resamples=count, **keywords))
        else:
            omissions.append("Empirical Bayes is left out: it needs a t contrast.")
        analyses.append(partial(permute, model, **permuting, **_own_checkpoint(run, "permutation")))
        *bayes, permuted = run_each(analyses)
    return [permuted, *classical, *filter(None, bayes)], omissions


def save(results: list["Result"], given: Given, *, truth: Any = None, **looks: Any) -> Path:
    """A folder for each result, and their report, in place of a whole earlier comparison."""
    from fwerbayes.reporting import report
    from fwerbayes.results.saving import replacing, write_result

    atlas = given.get("atlas")

    def write(page: str) -> None:
        with replacing(given["output"], given["overwrite"], comparison=True) as scratch:
            for result in results:
                write_result(result, scratch / result.method, atlas)
            if page:
                (scratch / PAGE).write_text(page, "utf-8")
            if truth is not None:
                truth.to_filename(scratch / "truth.nii.gz")

    try:
        html = report(results, truth=truth, atlas=atlas, **looks).html
    except Exception:
        # The report can be made again from the results, which took the time.
        write("")
        raise
    write(html)
    return Path(given["output"], PAGE).expanduser()


@click.command(
    "compare", short_help="All three kinds of inference, in one report.", cls=options.Command
)
@options.OUTPUT
@fitting.model_options
@PERMUTE
@POSTERIOR
@options.TEST
@REPORT
@options.RUN
def command(**given: Any) -> None:
    """Classical, permutation and empirical-Bayes inference, in one report.

    IMAGES are 3D images, one 4D image, or a table. With no design, their mean is tested. Empirical
    Bayes is calibrated with as many shuffles as -n gives, up to 1,000.
    """
    check_folder(given)
    options.read_atlas(given)
    from fwerbayes.io.anatomy import read_anatomy

    model = fitting.fit_model(given)
    # Whatever could refuse the report must do so before the long work.
    read_anatomy(model.study.space, given["background"])
    if given["atlas"]:
        given["atlas"].regions(model.study.space)
    results, omissions = analyse(model, given)
    page = save(results, given, remarks=omissions, **REPORT.take(given))
    click.echo("\n\n".join([*map(str, results), *omissions, f"Open the report: {page}"]))
