"""Bring a result of format 1 to format 2. No number changes.

Format 1 kept English notes in place of facts, and no declarations. Its sentences are fixed for
good, so this is the one place that reads facts out of sentences. Each note keeps its own words.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from fwerbayes import provenance as facts
from fwerbayes.spaces import Space

_NULL = r"(?:Null(?: for .*)?:|Calibrated by) (all )?([\d,]+) (?:distinct |random )?(.*)"
_PRIORS = {
    "mixture": (
        "a point mass plus a scale mixture of normals, with moderated variances",
        ("Stephens, 2017", "Smyth, 2004"),
    ),
    "gaussian": ("a normal prior fitted by marginal maximum likelihood, with pooled noise", ()),
    "hierarchical": ("a normal prior, integrating over its precision and that of the noise", ()),
    "spatial": ("a spatial prior, with the noise's covariance estimated from the residuals", ()),
}
_OF_STUDY = r"Design: |The rows of |\d+ variance groups|\d+ runs?\b|Events |The values are "


def _integer(text: str) -> int:
    return int(text.replace(",", ""))


def _null(exhaustive: str | None, count: str, words: str, seed: int) -> facts.Null:
    whole, within = re.search(r"whole (\w+)", words), re.search(r"within (\w+)|the (tree)", words)
    scans = re.search(r"(?:(\d+) )?whitened scans", words)
    return facts.Null(
        "given" if "given" in words else "flips" if "flips" in words else "permutations",
        whole=whole[1] if whole else "",
        within=within[1] or within[2] if within else "",
        block_length=int(scans[1] or 1) if scans else 0,
        count=_integer(count),
        exhaustive=bool(exhaustive),
        seed=seed,
    )


def _fact(note: str, options: Mapping[str, Any], dataset: xr.Dataset, space: Space) -> facts.Fact:
    """Only what the report needs becomes more than a remark."""
    if found := re.fullmatch(_NULL, note, re.DOTALL):
        return _null(found[1], found[2], found[3], options["rng"])
    if found := re.match(r"(\d+) runs?(?:, TR (\S+) s( \(as)?)?.*?, (?:AR\((\d+)|white)", note):
        t_r = float(found[2]) if found[2] else None
        return facts.Runs(int(found[1]), t_r, bool(found[3]), int(found[4] or 0), "percent" in note)
    if found := re.match(r"(\d+) variance groups", note):
        return facts.VarianceGroups(int(found[1]))
    if found := re.fullmatch(r"(.*): the observations were averaged within (\d+) (\w+)\.", note):
        return facts.Averaged(found[1], int(found[2]), found[3])
    if found := re.match(r"Only the region of interest is searched, of ([\d,]+)", note):
        return facts.RegionSearched(space.n_elements, _integer(found[1]), space.nouns)
    if found := re.match(r"The maximum and all claims concern ([\d,]+)", note):
        return facts.RegionSearched(_integer(found[1]), space.n_elements, space.nouns)
    if note.startswith("The statistic is pseudo-t"):
        return facts.PseudoT(options["variance_smoothing"])
    if note.startswith(("Corrected over all", "Corrected within", "Each contrast is corrected")):
        return facts.Family(dataset.sizes["contrast"], together="over all" in note)
    if note.startswith("Prior: "):
        h = {None: "threshold", "a map": "map"}.get(options["h"], options["h"])
        return facts.PriorUsed(options["prior"], h, *_PRIORS[options["prior"]])
    if note.startswith(("The guarantee is weak", "The result is uncalibrated")):
        return facts.Guarantee("weak" if options["calibrate"] else "none")
    return facts.Remark(note)


def migrate(dataset: xr.Dataset, space: Space) -> xr.Dataset:
    notes, options = (json.loads(dataset.attrs[name]) for name in ("notes", "options"))
    found = {note: _fact(note, options, dataset, space) for note in notes}
    declared = json.loads(Path(__file__).with_name("format1_variables.json").read_text("utf-8"))
    is_welch = bool(facts.facts_of(found.values(), facts.VarianceGroups))
    return dataset.assign_coords(
        df_varies=("contrast", np.full(dataset.sizes["contrast"], is_welch))
    ).assign_attrs(
        facts=json.dumps(
            [
                facts.to_record(fact, note) | {"of_study": bool(re.match(_OF_STUDY, note))}
                for note, fact in found.items()
            ]
        ),
        variables=json.dumps({name: each for name, each in declared.items() if name in dataset}),
    )


def files(maps: list[str], attributes: Mapping[str, Any]) -> list[str]:
    """Format 1 listed only the maps, and two hemispheres under one name."""
    if attributes["space"] == "hemispheres":
        stems = [name.removesuffix(".func.gii") for name in maps]
        maps = [f"{stem}_hemi-{side}.func.gii" for stem in stems for side in "LR"]
    return [*maps, "clusters.tsv", "summary.txt"]
