"""The maps that a result gives and saves, each with what its header should say."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fwerbayes.errors import InputError, check_choice
from fwerbayes.io.intents import STATISTIC_INTENTS, Intent, with_intent
from fwerbayes.provenance import (
    NotNormal,
    RaisedByShuffles,
    SubjectLevelEffects,
    UnequalNoise,
    has_known_distribution,
)
from fwerbayes.results.findings import Findings
from fwerbayes.results.outcomes import effect_units
from fwerbayes.results.variable import is_p_value
from fwerbayes.spaces import Surface

NEGLOG10, THRESHOLDED, COVERAGE = "neglog10_", "thresholded_", "coverage"


@dataclass(frozen=True)
class Map:
    image: Any
    intent: Intent


def map_names(result: Findings) -> dict[str, str]:
    """Every map of a contrast, with the variable that it is made from."""
    names = {name: name for name in result.maps}
    names |= {NEGLOG10 + name: name for name in result.maps if is_p_value(name)}
    return names | {THRESHOLDED + name: name for name in result.decisions}


def _follows_its_df(result: Findings, contrast: int) -> bool:
    """If not, a viewer or `correct` would take wrong p-values from df in the header."""
    kinds = UnequalNoise, NotNormal, RaisedByShuffles, SubjectLevelEffects
    others = [fact.contrast for fact in result.facts if isinstance(fact, kinds)]
    return not (result.dataset["df_varies"][contrast] or result.contrasts[contrast] in others)


def _as_float32(p: np.ndarray, alpha: float) -> np.ndarray:
    """A p of exactly 0.05 would be rounded up, and then no longer survive."""
    rounded = p.astype(np.float32)
    crosses = (p <= alpha) & (rounded.astype(np.float64) > alpha)
    return np.where(crosses, np.nextafter(rounded, np.float32(0)), rounded)


def _intent(result: Findings, name: str, contrast: int) -> Intent:
    if name == "z":
        return Intent(STATISTIC_INTENTS["z"], name)
    if name == "stat" and has_known_distribution(result.facts):
        df = result.df(contrast) if _follows_its_df(result, contrast) else ()
        return Intent(STATISTIC_INTENTS[result.kind(contrast)], name, df)
    if result.declared[name].in_data_units:
        return Intent("estimate", name, units=effect_units(result))
    return Intent("p value" if is_p_value(name) else "estimate", name)


def _marked(image: Any, intent: Intent) -> Map:
    return Map(with_intent(image, intent), intent)


def thresholded_map(result: Findings, name: str, contrast: int) -> Map:
    """Not marked as a statistic, since correcting what is already thresholded would be wrong."""
    shown = np.where(result.survivors(name, contrast), result.values("stat", contrast), 0)
    return _marked(result.space.image(shown.astype(np.float32)), Intent("estimate", "thresholded"))


def make_map(result: Findings, name: str, contrast: int) -> Map:
    """Outside the mask, a p map holds 1 and the others 0, unless they are declared otherwise."""
    space, sources = result.space, map_names(result)
    check_choice("name", name, [*sources, COVERAGE])
    if name == COVERAGE:
        if (image := space.coverage_image()) is None:
            raise InputError("Coverage is recorded only for data that were read from images.")
        return _marked(image, Intent("estimate", name, units="observations"))
    source = sources[name]
    if name == THRESHOLDED + source:
        return thresholded_map(result, source, contrast)
    values, background = result.values(source, contrast), result.declared[source].background
    if name == NEGLOG10 + source:
        # Subtracting from 0 keeps a p of 1 from becoming -0.
        logs = 0 - np.log10(np.maximum(values, np.finfo(float).tiny))
        return _marked(space.image(logs.astype(np.float32)), Intent("log10 p value", name))
    if is_p_value(name) and isinstance(space, Surface):  # Their files have no float64.
        values = _as_float32(values, result.options["alpha"])
    image = space.image(values, float(is_p_value(name)) if background is None else background)
    return _marked(image, _intent(result, name, contrast))
