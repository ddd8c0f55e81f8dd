"""What `jointly` and `combine` share: a model for each NAME=FILES."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any

import click

from fwerbayes.cli import fitting
from fwerbayes.cli.options import Given
from fwerbayes.errors import InputError

if TYPE_CHECKING:
    from fwerbayes.models import Model

_OF_EACH = ("mask", "mesh", "areas", "adjacency", "variances")


def for_each_model(command: click.Command, *others: str) -> click.Command:
    """Let the options that name a modality's own files be repeated, as NAME=FILE."""
    for index, option in enumerate(command.params):
        if isinstance(option, click.Option) and option.name in (*_OF_EACH, *others):
            own = click.Option(option.opts, multiple=True, metavar="[NAME=]FILE", help=option.help)
            own.title = option.title  # type: ignore[attr-defined]
            command.params[index] = own
    return command


def files_of(name: str, names: list[str], texts: tuple[str, ...]) -> list[str]:
    """A model's own, or else those that are given for all."""
    own = [text.partition("=")[2] for text in texts if text.startswith(f"{name}=")]
    return own or [text for text in texts if text.partition("=")[0] not in names]


def one_of(name: str, option: str, files: list[str]) -> str | None:
    if files[1:]:
        raise InputError(f"--{option} is given {len(files)} times for {name!r}. Give it once.")
    return files[0] if files else None


def fit_models(given: Given) -> dict[str, "Model"]:
    images: dict[str, list[str]] = defaultdict(list)
    name = ""
    for text in given["images"]:
        label, separator, files = text.partition("=")
        if not (separator or name):
            raise InputError(f"{text} has no name. Give each modality as NAME=FILES.")
        name = label if separator else name
        images[name] += filter(None, [files if separator else text])
    models = {}
    for name, sources in images.items():
        own: dict[str, Any] = {o: tuple(files_of(name, [*images], given[o])) for o in _OF_EACH}
        own |= {option: one_of(name, option, [*own[option]]) for option in ("mask", "adjacency")}
        try:
            models[name] = fitting.fit_model(given | own | {"images": tuple(sources)})
        except InputError as error:
            raise InputError(f"In {name!r}: {error}") from None
    return models
