"""Options that several commands share. Each is a Python keyword with hyphens.

An option that is not given is not passed on, so the defaults stand in one place.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from fwerbayes.errors import InputError

if TYPE_CHECKING:
    from fwerbayes.models import Model
    from fwerbayes.results import Result

Given = dict[str, Any]

_TIME_SERIES = ("events", "confounds", "t_r", "slice_time_ref")


class Group:
    """Options that belong together. Use it as a decorator, and `take` their values."""

    def __init__(self, *options: Callable[[Any], Any]) -> None:
        self._options = options
        probe = click.command()(self(lambda: None))
        self.names = [str(parameter.name) for parameter in probe.params]

    def __call__(self, function: Any) -> Any:
        for option in reversed(self._options):
            function = option(function)
        return function

    def take(self, given: Given) -> Given:
        """The values of those options that the user gave."""
        return {name: given[name] for name in self.names if given.get(name) not in (None, ())}


OUTPUT = Group(
    click.option("-o", "--output", required=True, metavar="DIR", help="A new or empty folder."),
    click.option("--overwrite", is_flag=True, help="Replace an earlier result in that folder."),
    click.option(
        "--atlas",
        multiple=True,
        metavar="FILE",
        help="Label the tables from this image, FSL XML or label file; repeat for two hemispheres.",
    ),
)

MODEL = Group(
    click.argument("images", nargs=-1, required=True),
    click.option("--table", metavar="FILE", help="A participants table."),
    click.option(
        "--match",
        metavar="COLUMN|position",
        help="What pairs rows with images.  [default: whichever column holds their ids]",
    ),
    click.option(
        "--subjects",
        metavar="COLUMN|none",
        help="Which rows belong to one subject.  [default: by the ids]",
    ),
    click.option(
        "--missing",
        type=click.Choice(["refuse", "drop"]),
        help="For an image with no row or a missing value.  [default: refuse]",
    ),
    click.option("--formula", help="A design over the table, such as 'group + age'."),
    click.option(
        "--each",
        multiple=True,
        metavar="COLUMNS",
        help="Scores that join the formula in turn and are tested as one family: names with "
        "commas, or a pattern such as 'memory_*'.",
    ),
    click.option("--design", metavar="FILE", help="A design matrix, as VEST or CSV."),
    click.option(
        "--contrast",
        "--contrasts",
        multiple=True,
        help="A term, an expression, weights, pairwise(FACTOR), or a .con or .fts file; "
        "name it with NAME=.... Repeat for several.",
    ),
    click.option("--mask", metavar="FILE", help="Where to analyse."),
    click.option(
        "--min-coverage",
        type=float,
        metavar="SHARE",
        help="Analyse wherever this share of the observations has data.  [default: 1]",
    ),
    click.option(
        "--variances",
        multiple=True,
        metavar="FILES",
        help="First-level variances, for mixed effects: a file or a quoted pattern. Repeatable.",
    ),
    click.option(
        "--voxelwise",
        multiple=True,
        metavar="NAME=FILES",
        help="A covariate of the formula that varies by element: a file or a quoted pattern. "
        "Repeatable.",
    ),
    click.option("--blocks", help="Exchangeability blocks: a column of the table, or a file."),
    click.option(
        "--whole-blocks/--within-blocks",
        default=None,
        help="Move whole blocks, or shuffle within them. By default the contrast decides.",
    ),
    click.option("--variance-groups", help="Groups with their own variance: a column or a file."),
    click.option("--mesh", multiple=True, metavar="FILE", help="A surface; repeat for two."),
    click.option("--adjacency", metavar="FILE", help="Which columns touch: a sparse matrix, .npz."),
    click.option(
        "--zeros",
        type=click.Choice(["auto", "data", "missing"]),
        help="What exact zeros mean.  [default: auto]",
    ),
    click.option(
        "--screen/--no-screen",
        default=None,
        help="Refuse copies, masks and other units among the data.  [default: yes]",
    ),
    click.option("--center/--no-center", default=None, help="Centre covariates.  [default: yes]"),
    click.option(
        "--store",
        metavar="DIR",
        help="Keep the data here in place of memory. A read that was stopped goes on.",
    ),
    click.option("--events", multiple=True, metavar="FILE", help="For BOLD runs: one for each."),
    click.option("--confounds", multiple=True, metavar="FILE", help="For BOLD runs: one for each."),
    click.option(
        "--t-r", type=float, metavar="SECONDS", help="For BOLD runs: the repetition time."
    ),
    click.option(
        "--slice-time-ref",
        type=float,
        metavar="SHARE",
        help="For BOLD runs: when a scan was taken, from 0 to 1.  [default: the sidecar's, or 0]",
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
    click.option(
        "--roi",
        metavar="FILE|X,Y,Z,R",
        callback=lambda context, parameter, text: region(text),
        help="Search only in this mask, or in this sphere in mm: a small-volume correction.",
    ),
    click.option(
        "--alternative",
        type=click.Choice(["two-sided", "greater", "less"]),
        help="[default: two-sided]",
    ),
    click.option("--alpha", type=float, help="[default: 0.05]"),
)

RUN = Group(
    click.option("--rng", "--seed", type=int, help="The seed.  [default: 0]"),
    click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), help="[default: auto]"),
    click.option("--workers", type=int, help="Threads.  [default: all cores]"),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler."),
    click.option("--checkpoint", metavar="DIR", help="Save finished blocks here, and resume."),
    click.option("--shard", metavar="I/N", help="Fill only this part of the checkpoint."),
    click.option("--progress/--no-progress", default=None, help="[default: in a terminal]"),
)


def _contrasts(texts: Sequence[str]) -> list[Any] | None:
    """NAME=TEXT gives a name, unless it is an equation such as "age = 0" or "a == b"."""
    named = [re.fullmatch(r"([^=()\[\]]*[^=()\[\]\s])=(?!=|\s*0\s*$)(.+)", text) for text in texts]
    return [{m[1]: m[2]} if m else text for m, text in zip(named, texts, strict=True)] or None


def _voxelwise(texts: Sequence[str]) -> dict[str, list[str]]:
    named: dict[str, list[str]] = {}
    for text in texts:
        name, _, source = text.partition("=")
        if not (name and source):
            raise InputError(f"--voxelwise {text} has no name. Write it as in gm='gm/*.nii.gz'.")
        named.setdefault(name, []).append(source)
    return named


def _refuse(names: set[str], reason: str) -> None:
    if names:
        raise InputError(f"--{min(names).replace('_', '-')} {reason}.")


def fit_model(given: Given) -> "Model":
    keywords = MODEL.take(given)
    images, contrasts = list(keywords.pop("images")), _contrasts(keywords.pop("contrast", ()))
    if "events" in keywords:
        from fwerbayes.fitting import fit_timeseries

        _refuse(set(keywords) - {*_TIME_SERIES, "mask", "mesh"}, "does not go with --events")
        return fit_timeseries(images, keywords.pop("events"), contrasts=contrasts, **keywords)
    from fwerbayes.fitting import fit

    _refuse(set(keywords) & set(_TIME_SERIES), "is for BOLD runs, and needs --events")
    if "formula" in keywords and "design" in keywords:
        raise InputError("Give either --formula or --design, not both.")
    if "voxelwise" in keywords:
        keywords["voxelwise"] = _voxelwise(keywords["voxelwise"])
    design = keywords.pop("formula", None) or keywords.pop("design", None)
    return fit(images, design, contrasts, **keywords)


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
