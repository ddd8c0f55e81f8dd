"""`conjunction`: where every contrast survives."""

import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.distributions import SIGNED_KINDS, to_z
from fwerbayes.errors import InputError, listing
from fwerbayes.models.base import Estimate, Study
from fwerbayes.provenance import Conjunction, Family, JointFamily, Null, facts_of
from fwerbayes.resampling import oriented
from fwerbayes.results.assembly import build_result
from fwerbayes.results.result import Result, load
from fwerbayes.results.variable import MAP, Variable
from fwerbayes.spaces.overlap import shared_elements

# A cluster's p says only that the cluster has an effect somewhere, so these alone can decide.
_OF_ELEMENTS = ("p_fwe_voxel", "p_fwe_peak", "p_fwe_moderated")
_SAME_SIGN = Variable(MAP, "1 where all the signed effects have one sign", in_table="peak")


@dataclass(frozen=True, eq=False)
class _Part:
    label: str
    result: Result
    contrast: int

    def values(self, name: str, shared: np.ndarray) -> np.ndarray:
        return self.result.values(name, self.contrast)[shared[self.result.space.mask]]

    @property
    def scale(self) -> tuple[str, tuple[float, ...]]:
        return self.result.kind(self.contrast), self.result.df(self.contrast)

    @property
    def is_signed(self) -> bool:
        return self.scale[0] in SIGNED_KINDS

    @property
    def alternative(self) -> str:
        return str(self.result.options["alternative"]) if self.is_signed else "greater"

    def z(self, shared: np.ndarray) -> np.ndarray:
        """At each element's own df. Pseudo-t and combinations have a z in name only."""
        if self.result.has("z", self.contrast):
            return self.values("z", shared)
        return to_z(self.values("stat", shared).astype(np.float64), *self.scale)


def _named_results(given: Any) -> dict[str, Result]:
    if isinstance(given, Result | str | os.PathLike) or not isinstance(given, Iterable):
        given = {"": given}
    elif not isinstance(given, Mapping):
        given = {f"result {number}": each for number, each in enumerate(given, 1)}
    found = {k: load(v) if isinstance(v, str | os.PathLike) else v for k, v in given.items()}
    for each in found.values():
        if not isinstance(each, Result):
            raise InputError(
                f"A {type(each).__name__} is not a result. Give what permute, correct or "
                "posterior returned, or the folders that they were saved in."
            )
        if facts_of(each.facts, Conjunction):
            raise InputError("One result is a conjunction already. Give all the results at once.")
    return found


def _parts(results: Mapping[str, Result], contrasts: Any) -> list[_Part]:
    wanted = [contrasts] if isinstance(contrasts, str | int) else contrasts
    parts = []
    for name, result in results.items():
        every = range(len(result.contrasts))
        for contrast in every if wanted is None else dict.fromkeys(map(result.position, wanted)):
            own = result.contrasts[contrast]
            label = f"{own} of {name}" if len(results) > 1 else own
            parts.append(_Part(label, result, contrast))
    if len(parts) < 2:
        raise InputError(
            "A conjunction needs two or more contrasts. "
            "Give several results, or one with several contrasts."
        )
    return parts


def _shared_p_maps(parts: Sequence[_Part]) -> dict[str, Variable]:
    first = parts[0].result
    names = [
        name
        for name in first.decisions
        if name.startswith("p_fwe")
        and (first.declared[name].familywise or name in _OF_ELEMENTS)
        and all(part.result.has(name, part.contrast) for part in parts)
    ]
    if not set(names) & set(_OF_ELEMENTS):
        raise InputError(
            f"{listing([part.label for part in parts])} share none of {', '.join(_OF_ELEMENTS)}. "
            "Give results of one method; for permute, with 'voxel' among the statistics."
        )
    return {
        name: Variable(
            MAP,
            f"the largest {name} of the contrasts",
            f"Overlap of {first.declared[name].label}",
            familywise=False,
            in_table="peak",
        )
        for name in names
    }


def _weakest(parts: Sequence[_Part], shared: np.ndarray, alternative: str) -> Estimate:
    """The statistic with the least evidence, turned as `alternative` asks, or else as the first."""
    stats, (kind, df) = [part.values("stat", shared) for part in parts], parts[0].scale
    if any(part.scale != (kind, df) or part.result.has("df", part.contrast) for part in parts):
        stats, kind, df = [part.z(shared) for part in parts], "z", ()
    pairs = list(zip(stats, parts, strict=True))
    least = np.min([oriented(own.astype(np.float64), p.alternative) for own, p in pairs], axis=0)
    if alternative == "two-sided":
        sign = next((np.sign(own) for own, part in pairs if part.is_signed), 1)
        least = sign * least.clip(0)
    elif kind in SIGNED_KINDS:
        least = oriented(least, alternative)
    description = "all of " + ", ".join(part.label for part in parts)
    return Estimate("conjunction", description, kind, df, least)


def _same_sign(parts: Sequence[_Part], shared: np.ndarray) -> np.ndarray:
    signs = [np.sign(part.values("stat", shared)) for part in parts if part.is_signed]
    return (np.abs(sum(signs, np.zeros(shared.sum()))) == len(signs)).astype(np.uint8)


def _study(results: Mapping[str, Result]) -> tuple[Study, np.ndarray]:
    shared, lost = shared_elements({name: result.space for name, result in results.items()})
    first, *others = results.values()
    left_out = {"not in every result": lost} if others else first.record("left_out")
    sources = dict.fromkeys(s for result in results.values() for s in result.record("sources"))
    design, data = None, first.dataset
    if "design" in data.coords and not others:
        design = pd.DataFrame(data["design"].values, data["observation"], data["regressor"])
    facts = [fact for fact in first.facts if fact not in first.method_facts and not others]
    of_all = tuple(fact for fact in facts if not hasattr(fact, "contrast"))
    return Study(replace(first.space, mask=shared), (*sources,), left_out, design, of_all), shared


def _family(part: _Part) -> Hashable:
    result = part.result
    for joint in facts_of(result.facts, JointFamily):
        return joint.run
    together = any(family.together for family in facts_of(result.facts, Family))
    return id(result), None if together else part.contrast


def _factor(parts: Sequence[_Part]) -> int:
    """Each family can err where its own effect is the absent one, so their rates add up.

    Bonferroni's rates are in proportion to those places, and add up to alpha as they are.
    """
    if all(
        p.result.method == "classical" and not p.result.has("p_fwe_rft", p.contrast) for p in parts
    ):
        return 1
    return len(set(map(_family, parts)))


def conjunction(results_or_result: Any, contrasts: Any = None) -> Result:
    """Where every contrast survives: a test against the null that any one effect is absent.

    `p_fwe_conjunction` decides. It is the largest of the contrasts' family-wise p-values for single
    elements, times the number of families in which they were corrected. The plain overlap of each
    correction is given for comparison; two clusters can overlap where only one has an effect.

    Parameters
    ----------
    results_or_result : Result, path, or a list or dict of them
        From one method and with one alpha, on one grid, mesh or table. Subjects may differ.
    contrasts : list, optional
        The names or positions of those to take from each result; by default all.

    Returns
    -------
    Result
        With one contrast. `stat` is the weakest statistic, as z if the degrees of freedom differ;
        in two-sided tests it has the first one's sign. `same_sign` says where all effects agree.

    Examples
    --------
    >>> import numpy as np, fwerbayes as fb
    >>> rng = np.random.default_rng(0)
    >>> faces, words = rng.normal([3, 3, 0], size=(12, 3)), rng.normal([0, 3, 3], size=(12, 3))
    >>> fb.conjunction([fb.permute(fb.fit(each)) for each in (faces, words)]).survivors().tolist()
    [False, True, False]

    References
    ----------
    Nichols T, Brett M, Andersson J, Wager T, Poline JB (2005). Valid conjunction inference with
    the minimum statistic. NeuroImage 25:653-660.
    """
    results = _named_results(results_or_result)
    parts = _parts(results, contrasts)
    asked = {name: {p.result.options[name] for p in parts} for name in ("alpha", "alternative")}
    if len(asked["alpha"]) > 1:
        raise InputError(
            f"The results differ in alpha: {listing(sorted(asked['alpha']))}. Use one."
        )
    declared, (study, shared), first = _shared_p_maps(parts), _study(results), parts[0].result
    maps = {name: np.max([p.values(name, shared) for p in parts], axis=0) for name in declared}
    labels, factor = tuple(part.label for part in parts), _factor(parts)
    own = next(name for name in _OF_ELEMENTS if name in maps)
    maps["p_fwe_conjunction"] = np.minimum(factor * maps[own], 1)
    declared["p_fwe_conjunction"] = Variable(
        MAP,
        "family-wise p of the null that any one effect is absent",
        "Conjunction FWE",
        in_table="peak",
        method=first.declared[own].method,
        references=first.declared[own].references,
    )
    facts = [
        Conjunction(labels, first.method, factor),
        *(
            replace(n, contrasts=())
            for each in results.values()
            for n in facts_of(each.facts, Null)
        ),
    ]
    options = {
        name: first.options[name] for name in first.options.keys() & {*asked, "connectivity"}
    }
    options |= {"alternative": "two-sided"} if len(asked["alternative"]) > 1 else {}
    estimate = _weakest(parts, shared, options["alternative"])
    variables = [maps | {"same_sign": _same_sign(parts, shared)}]
    declared["same_sign"] = _SAME_SIGN
    return build_result(
        "conjunction", study, [estimate], variables, options, facts, declared=declared
    )
