"""`fwerbayes posterior`."""

from typing import Any

import click

from fwerbayes.bayes.priors import prior_names
from fwerbayes.cli import fitting, options
from fwerbayes.cli.options import Group


def _number_or_text(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


POSTERIOR = Group(
    "Empirical Bayes",
    click.option(
        "--prior",
        type=click.Choice(prior_names()),
        help="How the effects are distributed.  [default: mixture]",
    ),
    click.option(
        "--h",
        metavar="NUMBER|FILE",
        callback=_number_or_text,
        help="The smallest effect of interest, in the data's units.  "
        "[default: the uncorrected threshold]",
    ),
    click.option(
        "--prior-mean",
        metavar="NUMBER|estimate",
        callback=_number_or_text,
        help="What effects shrink towards.  [default: 0]",
    ),
    click.option(
        "--calibrate/--no-calibrate",
        default=None,
        help="Check every claim by shuffling. Without that, nothing survives.  [default: yes]",
    ),
)

_OWN = Group(
    "Empirical Bayes",
    click.option("-n", "--n-resamples", type=int, help="Shuffles.  [default: 1000]"),
    click.option(
        "--family",
        type=click.Choice(["all", "contrast"]),
        help="Correct p_fwe_moderated over all contrasts, or within each.  [default: all]",
    ),
)

_MAP = Group(
    "A bare map",
    click.option(
        "--standard-error",
        metavar="FILE|NUMBER",
        callback=_number_or_text,
        help="With this, IMAGES is one effect map, and the result is uncalibrated.",
    ),
    click.option("--df", type=float, help="The standard errors' degrees of freedom."),
)


@click.command(
    "posterior", short_help="Empirical-Bayes posteriors of the effects.", cls=options.Command
)
@options.OUTPUT
@fitting.model_options
@POSTERIOR
@_OWN
@_MAP
@options.TEST
@options.RUN
def command(**given: Any) -> None:
    """Empirical-Bayes posteriors of every effect and of the largest one.

    IMAGES are 3D images, one 4D image, or a table. With no design, their mean is estimated.
    """
    options.check_output(given)
    from fwerbayes.bayes import posterior

    source, keywords = fitting.model_or_map(given, _MAP.take(given))
    keywords |= POSTERIOR.take(given) | _OWN.take(given) | options.TEST.take(given)
    with options.run_keywords(given) as run:
        result = posterior(source, **keywords, **run)
    options.finish(result, given)
