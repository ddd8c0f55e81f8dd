"""Bare maps in place of a model: each stands for one estimate."""

from typing import Any, TypeGuard

import numpy as np
from nibabel.filebasedimages import FileBasedImage

from fwerbayes.distributions import N_DF, SIGNED_KINDS, to_z
from fwerbayes.errors import InputError, check_positive
from fwerbayes.io.headers import identify, stated_content
from fwerbayes.io.images import is_path, load_image
from fwerbayes.io.maps import read_map, values_at
from fwerbayes.io.tables import is_table_file
from fwerbayes.models.base import Estimate, Model, Study

# A whole map has values that are nearer to 0 than this z; a thresholded one has none.
_GAP = 1.0
_ENOUGH_TO_TELL = 10


def is_model(source: Any, **for_maps: Any) -> TypeGuard[Model]:
    """Model or map? With a model, the keywords that describe a map are refused."""
    if not isinstance(source, Model):
        return False
    if given := [name for name, value in for_maps.items() if value is not None]:
        remedy = "Use roi to search part of it" if given[0] == "mask" else "Leave it out"
        raise InputError(f"{given[0]} is for a bare map; a fitted model has its own. {remedy}.")
    return True


def _check_values(estimate: Estimate, name: str, has_gaps: bool, kind_given: bool) -> None:
    stat, kind = estimate.stat, estimate.kind
    are_shares = stat.size >= _ENOUGH_TO_TELL and stat.min() >= 0 and stat.max() <= 1
    if are_shares and kind == "z" and not kind_given:
        raise InputError(
            f"{name} holds only values from 0 to 1, like p-values. Adjust those with fb.adjust, "
            "or give kind='z' if they are z scores."
        )
    if kind not in SIGNED_KINDS and stat.min() < -1e-6:
        raise InputError(
            f"{name} holds {stat.min():.4g}, but {kind} values are never negative. Check kind "
            "and df."
        )
    weakest = np.abs(stat).min()
    if has_gaps and stat.size >= _ENOUGH_TO_TELL and to_z(weakest, kind, estimate.df) > _GAP:
        raise InputError(
            f"{name} looks thresholded: its weakest value is {weakest:.4g}, so the number of "
            "tests is unknown. Give the whole map, or a mask of all that was searched, with 0 "
            "for the values that were removed."
        )


def statistic_map(
    source: Any, *, kind: Any, df: Any, mask: Any, mesh: Any
) -> tuple[Study, Estimate]:
    """A map of z, t, F or chi-square values."""
    found = read_map(source, "map", mask=mask, mesh=mesh)
    statistic, origin = identify(found.image, found.name, kind, df)
    estimate = Estimate("c1", origin, statistic.kind, statistic.df, found.values)
    _check_values(estimate, found.name, found.has_gaps, kind is not None)
    return Study(found.space, (found.name,), found.left_out), estimate


def _check_role(image: Any, name: str, role: str, wrong: set[str]) -> None:
    for content in stated_content(image, name):
        if content.kind in wrong:
            is_squared = content.kind == "variances" and role == "standard error"
            raise InputError(
                f"{name} holds {content} by its {content.source}, so it cannot be the {role}. "
                f"Give {'its square root, under another name' if is_squared else 'another map'}."
            )


def effect_map(
    source: Any, *, standard_error: Any, df: float | None, mask: Any, mesh: Any
) -> tuple[Study, Estimate]:
    """A map of effects. Elements whose standard error is 0 or missing are left out."""
    if standard_error is None:
        raise InputError(
            "Give the result of fb.fit or fb.fit_timeseries, or an effect map together with "
            "standard_error."
        )
    found = read_map(source, "effect map", mask=mask, mesh=mesh)
    _check_role(found.image, found.name, "effect map", {"p-values", "variances"})
    if is_path(standard_error) or isinstance(standard_error, FileBasedImage):
        # Statistics are effects only in units of their standard error, which is then a number.
        _check_role(found.image, found.name, "effect map", set(N_DF))
        opened = not is_table_file(standard_error) and load_image(standard_error)
        image, name = opened or (None, str(standard_error))
        _check_role(image, name, "standard error", {"p-values", "variances", *N_DF})
    errors = values_at(found.space, standard_error, "standard_error")
    if (errors < 0).any():
        raise InputError(
            f"standard_error holds {np.nanmin(errors):.4g}, but a standard error is never "
            "negative. Check that the two maps are not swapped."
        )
    kept = np.isfinite(errors) & (errors > 0)
    if not kept.any():
        raise InputError("No element has both an effect and a standard error above 0. Check both.")
    left_out = {**found.left_out, "without a standard error": int((~kept).sum())}
    kind, degrees = ("z", ()) if df is None else ("t", (check_positive("df", df),))
    effects, errors = found.values[kept], errors[kept]
    estimate = Estimate("c1", "the given map", kind, degrees, effects / errors, effects, errors)
    return Study(found.space.subset(kept), (found.name,), left_out), estimate
