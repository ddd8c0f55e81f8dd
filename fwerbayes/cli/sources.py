"""Whether a command's IMAGES are observations to fit, or one bare map."""

from typing import Any

from fwerbayes.cli import options
from fwerbayes.cli.options import Given
from fwerbayes.errors import InputError


def model_or_map(given: Given, for_maps: Given) -> tuple[Any, Given]:
    """The source and the keywords that go with it. `for_maps` holds the options of a map."""
    from fwerbayes.io.maps import is_single_map

    for_model = options.MODEL.take(given)
    first, *others = for_model.pop("images")
    shared = {name: for_model.pop(name) for name in ("mask", "mesh") if name in for_model}
    if not for_maps and (others or for_model or not is_single_map(first)):
        return options.fit_model(given), {}
    if others or for_model:
        raise InputError(
            f"--{next(iter(for_maps)).replace('_', '-')} describes a bare map. Give one map and "
            "no design, or leave it out to fit a model."
        )
    return first, for_maps | shared
