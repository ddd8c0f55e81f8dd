"""The options of `fit` and `fit_timeseries`, and the model or bare map that they give."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fwerbayes.cli.options import Given, Group
from fwerbayes.errors import InputError

if TYPE_CHECKING:
    from fwerbayes.models import Model

_DATA = Group(
    "Data",
    click.argument("images", nargs=-1, required=True),
    click.option("--mask", metavar="FILE", help="Where to analyse.  [default: all that have data]"),
    click.option("--mesh", multiple=True, metavar="FILE", help="A surface; repeat for two."),
    click.option(
        "--areas", multiple=True, metavar="FILE", help="Vertex areas in place of each mesh's own."
    ),
    click.option("--adjacency", metavar="FILE", help="Which columns touch: a sparse matrix, .npz."),
    click.option(
        "--zeros",
        type=click.Choice(["auto", "data", "missing"]),
        help="What exact zeros mean.  [default: auto]",
    ),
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
        "--screen/--no-screen",
        default=None,
        help="Refuse copies, masks and other units among the data.  [default: yes]",
    ),
    click.option(
        "--store",
        metavar="DIR",
        help="Keep the data here in place of memory. A read that was stopped goes on.",
    ),
)

_DESIGN = Group(
    "Design",
    click.option("--table", metavar="FILE", help="A participants table."),
    click.option("--formula", help="A design over the table, in quotes: 'group + age'."),
    click.option("--design", metavar="FILE", help="Or a design matrix, as VEST or CSV."),
    click.option(
        "--contrast",
        "--contrasts",
        multiple=True,
        help="In quotes: a term, 'patient - control', weights, 'pairwise(site)', or a .con or .fts "
        "file. Name one as in older=age. Repeatable.  [default: every term]",
    ),
    click.option(
        "--each",
        multiple=True,
        metavar="COLUMNS",
        help="Scores that join the formula in turn and are tested as one family: names with "
        "commas, or a pattern such as 'memory_*'.",
    ),
    click.option(
        "--voxelwise",
        multiple=True,
        metavar="NAME=FILES",
        help="A covariate of the formula that varies by element: a file or a quoted pattern. "
        "Repeatable.",
    ),
    click.option("--center/--no-center", default=None, help="Centre covariates.  [default: yes]"),
    click.option(
        "--match",
        metavar="COLUMN|position",
        help="What pairs rows with images.  [default: whichever column holds their ids]",
    ),
    click.option(
        "--missing",
        type=click.Choice(["refuse", "drop"]),
        help="For an image with no row or a missing value.  [default: refuse]",
    ),
)

_DEPENDENCE = Group(
    "Repeated measures and blocks",
    click.option(
        "--subjects",
        metavar="COLUMN|FILE|none",
        help="Which rows belong to one subject.  [default: by the ids]",
    ),
    click.option("--blocks", metavar="COLUMN|FILE", help="Exchangeability blocks."),
    click.option(
        "--whole-blocks/--within-blocks",
        default=None,
        help="Move whole blocks, or shuffle within them.  [default: the contrast decides]",
    ),
    click.option(
        "--variance-groups", metavar="COLUMN|FILE", help="Groups that each get their own variance."
    ),
)

_TIME_SERIES = Group(
    "BOLD runs",
    click.option(
        "--events",
        multiple=True,
        metavar="FILE",
        help="BIDS events, for all runs or for each. With these, IMAGES are one subject's runs.",
    ),
    click.option("--confounds", multiple=True, metavar="FILE", help="A table for each run."),
    click.option(
        "--t-r",
        type=float,
        metavar="SECONDS",
        help="The repetition time.  [default: the sidecar's or the header's]",
    ),
    click.option(
        "--slice-time-ref",
        type=float,
        metavar="SHARE",
        help="When a scan was taken, from 0 to 1.  [default: the sidecar's, or 0]",
    ),
    click.option(
        "--hrf-model", help="glover or spm, also as in 'spm + derivative'.  [default: glover]"
    ),
    click.option(
        "--high-pass",
        type=float,
        metavar="HZ",
        help="Model drifts below this; 0 for none.  [default: 0.01]",
    ),
    click.option("--noise-model", help="auto, ols, ar1, ar2, ...  [default: auto]"),
)

_GROUPS = _DATA, _DESIGN, _DEPENDENCE, _TIME_SERIES


def model_options(function: Any) -> Any:
    for group in reversed(_GROUPS):
        function = group(function)
    return function


def _keywords(given: Given) -> Given:
    keywords = {name: value for group in _GROUPS for name, value in group.take(given).items()}
    for word in keywords["images"]:
        if re.fullmatch(r"[-+*:<>]|[\d.]+", word) and not Path(word).exists():
            raise InputError(
                f"{word!r} stands among the images, but is no file. Put a formula or contrast in "
                "quotes, as in --formula 'group + age', and join other numbers with commas."
            )
    if areas := keywords.pop("areas", ()):
        from fwerbayes.io import read_mesh

        if len(meshes := keywords.get("mesh", ())) != len(areas):
            raise InputError("Give --areas once for each --mesh, in the same order.")
        keywords["mesh"] = [read_mesh(m, areas=a) for m, a in zip(meshes, areas, strict=True)]
    return keywords


def _contrasts(texts: Sequence[str]) -> list[Any] | None:
    """NAME=TEXT gives a name, unless it is an equation such as "age = 0" or "a == b"."""
    pattern = re.compile(r"([^=()\[\]]*[^=()\[\]\s<>!])=(?!=|\s*0\s*$)(.+)")
    return [{m[1]: m[2]} if (m := pattern.fullmatch(text)) else text for text in texts] or None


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
    from fwerbayes.fitting import fit, fit_timeseries

    keywords = _keywords(given)
    images, contrasts = list(keywords.pop("images")), _contrasts(keywords.pop("contrast", ()))
    if "events" in keywords:
        _refuse(set(keywords) - {*_TIME_SERIES.names, "mask", "mesh"}, "does not go with --events")
        return fit_timeseries(images, keywords.pop("events"), contrasts=contrasts, **keywords)
    _refuse(set(keywords) & set(_TIME_SERIES.names), "is for BOLD runs, and needs --events")
    if "formula" in keywords and "design" in keywords:
        raise InputError("Give either --formula or --design, not both.")
    if "voxelwise" in keywords:
        keywords["voxelwise"] = _voxelwise(keywords["voxelwise"])
    design = keywords.pop("formula", None) or keywords.pop("design", None)
    return fit(images, design, contrasts, **keywords)


def model_or_map(given: Given, for_maps: Given) -> tuple[Any, Given]:
    """The source and the keywords that go with it. `for_maps` holds the options of a bare map."""
    from fwerbayes.io.maps import is_single_map

    for_model = _keywords(given)
    first, *others = for_model.pop("images")
    shared = {name: for_model.pop(name) for name in ("mask", "mesh") if name in for_model}
    if not for_maps and (others or for_model or not is_single_map(first)):
        return fit_model(given), {}
    if others or for_model:
        remedy = "Give one map and no design, or leave it out to fit a model"
        _refuse(set(for_maps), f"describes a bare map. {remedy}")
    return first, for_maps | shared
