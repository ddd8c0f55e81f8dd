"""`fwerbayes demo`."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from fwerbayes.cli.compare import analyse, check_folder, save

if TYPE_CHECKING:
    from fwerbayes.results import Result

_SUBJECTS, _RESOLUTION = 24, 3
_ROW = "{:<13}{:<30}{:>10}{:>13}{:>14}{:>16}"


def _scores(results: Sequence["Result"], truth: Any) -> Iterator[str]:
    from fwerbayes.io import read_values
    from fwerbayes.results.outcomes import outcomes
    from fwerbayes.simulation import Score

    yield _ROW.format(
        "Inference", "Correction", "Surviving", "Truth found", "False voxels", "False clusters"
    )
    for result in results:
        effects = read_values(result.space, truth)
        for outcome in outcomes(result, 0):
            score = Score.of(result, outcome.name, effects)
            counts = f"{score.found:.0%}", f"{score.false_elements:,}", score.false_clusters
            yield _ROW.format(result.method, outcome.label, f"{outcome.count:,}", *counts)


@click.command("demo", short_help="Simulate a study, and analyse it all three ways.")
@click.option(
    "-o",
    "--output",
    default="fwerbayes-demo",
    metavar="DIR",
    show_default=True,
    help="A new or empty folder.",
)
@click.option("--overwrite", is_flag=True, help="Replace an earlier demo in that folder.")
@click.option("--effect", default=1.2, show_default=True, help="The largest Cohen's d; 0 for none.")
@click.option("-n", "--n-resamples", default=1000, show_default=True, help="Shuffles.")
@click.option("--rng", "--seed", default=0, show_default=True, help="The seed.")
@click.option("--workers", type=int, help="Threads.  [default: all cores]")
def command(**given: Any) -> None:
    """Simulate a study, analyse it all three ways, and score each against the truth."""
    check_folder(given)
    click.echo(
        f"Simulating {_SUBJECTS} subjects at {_RESOLUTION} mm, and analysing them three ways."
    )
    from fwerbayes.fitting import fit
    from fwerbayes.simulation import simulate_study

    keywords = {name: given[name] for name in ("effect", "rng", "workers")}
    study = simulate_study(_SUBJECTS, resolution=_RESOLUTION, **keywords)
    model = fit(study.images, contrasts={"mean": [1]}, mask=study.mask)
    results, omissions = analyse(model, given | {"statistics": ("voxel", "cluster", "tfce")})
    page = save(results, given, truth=study.truth, title="A simulated study", remarks=omissions)
    click.echo("\n".join(["", *_scores(results, study.truth), ""]))
    click.echo(
        "The first row of each method decides what survives; the others are for comparison.\n"
        "Cluster and TFCE inference speak of regions, so they may spill over an effect's edge.\n"
        f"FDR allows some false voxels by design.\n\nOpen the report: {page}"
    )
