"""Options that several commands share. Each is a Python keyword with hyphens.

An option that is not given is not passed on, so the defaults stand in one place.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from fwerbayes.errors import InputError

if TYPE_CHECKING:
    from fwerbayes.results import Result

Given = dict[str, Any]


class Group:
    """Options under one `title` of the help. Use it as a decorator, and `take` their values."""

    def __init__(self, title: str, *options: Callable[[Any], Any]) -> None:
        self._title, self._options = title, options
        probe = click.command()(self(lambda: None))
        self.names = [str(parameter.name) for parameter in probe.params]

    def __call__(self, function: Any) -> Any:
        for option in reversed(self._options):
            function = option(function)
            function.__click_params__[-1].title = self._title
        return function

    def take(self, given: Given) -> Given:
        """The values of those options that the user gave."""
        return {name: given[name] for name in self.names if given.get(name) not in (None, ())}


class Command(click.Command):
    """Its help lists the options by group."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections[getattr(parameter, "title", "Options")].append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records, col_max=26)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """click would keep the last of two masks or formulas, and drop the first without a word."""
        for option, count in Counter(self.make_parser(ctx).parse_args([*args])[2]).items():
            is_single = isinstance(option, click.Option) and not option.multiple
            if count > 1 and is_single and option.type is click.STRING:
                raise click.UsageError(
                    f"{option.opts[-1]} is given {count} times. Give it once.", ctx
                )
        return super().parse_args(ctx, args)


OUTPUT = Group(
    "Output",
    click.option("-o", "--output", required=True, metavar="DIR", help="A new or empty folder."),
    click.option("--overwrite", is_flag=True, help="Replace an earlier result in that folder."),
    click.option(
        "--atlas",
        multiple=True,
        metavar="FILE",
        help="Label the tables from this image, FSL XML or label file; repeat for two hemispheres.",
    ),
)


def region(text: str | None) -> Any:
    try:
        *centre, radius = map(float, (text or "").split(","))
    except ValueError:
        return text
    from fwerbayes.io.spheres import sphere

    return sphere(centre, radius) if centre else text


TEST = Group(
    "The test",
    click.option(
        "--roi",
        metavar="FILE|X,Y,Z,R",
        callback=lambda context, parameter, text: region(text),
        help="Search only in this mask, or in this sphere in mm: a small-volume correction.",
    ),
    click.option(
        "--alternative",
        type=click.Choice(["two-sided", "greater", "less"]),
        help="Which signs of a t contrast count.  [default: two-sided]",
    ),
    click.option("--alpha", type=float, help="The error rate to control.  [default: 0.05]"),
)

RUN = Group(
    "Running",
    click.option("--rng", "--seed", type=int, help="The seed.  [default: 0]"),
    click.option(
        "--device",
        type=click.Choice(["auto", "cpu", "cuda"]),
        help="Where to compute.  [default: auto]",
    ),
    click.option("--workers", type=int, help="Threads.  [default: all cores]"),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler."),
    click.option("--checkpoint", metavar="DIR", help="Save finished blocks here, and resume."),
    click.option("--shard", metavar="I/N", help="Fill only this part of the checkpoint."),
    click.option(
        "--progress/--no-progress", default=None, help="Show progress.  [default: in a terminal]"
    ),
)


@contextmanager
def run_keywords(given: Given) -> Iterator[Given]:
    """The keywords of whatever resamples, with a Dask client for as long as it is needed."""
    keywords = RUN.take(given)
    address = keywords.pop("scheduler", None)
    if address is None:
        yield keywords
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install 'fwerbayes[dask]'.") from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address}: {error}. Check the address."
        ) from None
    with client:
        yield {**keywords, "executor": client}


def read_atlas(given: Given) -> None:
    """Put the atlas in place of its files."""
    from fwerbayes.io.atlases import Atlas

    given["atlas"] = Atlas(given["atlas"]) if given["atlas"] else None


def check_output(given: Given) -> None:
    """Call this before the work."""
    from fwerbayes.results.saving import check_folder

    check_folder(given["output"], given["overwrite"])
    read_atlas(given)


def finish(result: "Result", given: Given) -> None:
    save = partial(result.save, given["output"], overwrite=given["overwrite"])
    try:
        if given["atlas"]:
            given["atlas"].regions(result.space)
    except InputError as error:
        # An atlas that does not fit must not cost the run.
        raise InputError(f"{error} The result is saved in {save()}, without labels.") from None
    click.echo(f"{result}\n\nSaved in {save(atlas=given['atlas'])}")
