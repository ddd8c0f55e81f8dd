"""A result in words. They are ASCII, apart from the user's own names, so any console shows them."""

from collections.abc import Iterable

import numpy as np

from fwerbayes.distributions import SIGNED_KINDS
from fwerbayes.errors import listing
from fwerbayes.provenance import Combination, PseudoT, RegionSearched, facts_of
from fwerbayes.results.findings import Findings, encodable
from fwerbayes.results.outcomes import Outcome, key_numbers, outcomes
from fwerbayes.spaces import Space

METHODS = {
    "classical": "Classical",
    "permutation": "Permutation",
    "bayes": "Empirical Bayes",
    "conjunction": "Conjunction",
}
# Of more contrasts than this, only those with a finding are given in full.
_MOST_CONTRASTS = 12


def counted(space: Space, count: int) -> str:
    """Such as "2,281 voxels"."""
    return f"{count:,} {space.noun if count == 1 else space.nouns}"


def is_numbered(result: Findings, contrast: int) -> bool:
    """Whether the contrast has no name but the one that it gets by default, such as c1."""
    return result.contrasts[contrast] == f"c{contrast + 1}"


def description(result: Findings, contrast: int) -> str:
    return str(result.dataset["description"].values[contrast])


def tested(result: Findings, contrast: int) -> str:
    """A phrase for what was tested. A bare map's description is a sentence on how it was read."""
    is_bare = "design" not in result.dataset.coords and result.method in ("classical", "bayes")
    return "the given map" if is_bare else description(result, contrast)


def named_description(result: Findings, contrast: int) -> str:
    """Such as "age: the change per unit of age". A description may start with the name."""
    name, text = result.contrasts[contrast], description(result, contrast)
    return text if text.startswith(f"{name},") else f"{name}: {text}"


def shortened(names: Iterable[object], length: int) -> list[str]:
    """Each on one line of at most `length` characters, cut at a place that keeps them distinct."""
    whole = [" ".join(str(name).split()) for name in names]
    for head in (length - 1, length // 2, 0):
        tail = length - 1 - head
        cut = [n if len(n) <= length else f"{n[:head]}\u2026{n[len(n) - tail :]}" for n in whole]
        if len(set(cut)) == len(set(whole)):
            return cut
    return [f"{number}: {name}"[:length] for number, name in enumerate(whole, 1)]


def statistic_name(result: Findings, contrast: int) -> str:
    """Such as "t(15)" or "F(2, 27)"."""
    if facts_of(result.facts, PseudoT):
        return f"pseudo-{result.kind(contrast)}"
    for combination in facts_of(result.facts, Combination):
        return f"{combination.method.title()}'s {result.kind(contrast)}"
    degrees = [f"{number:g}" for number in result.df(contrast)]
    if result.dataset["df_varies"].values[contrast]:
        degrees[-1] = "varying df"
        if result.has("df", contrast):
            own = result.values("df", contrast)
            ends = (f"{round(float(end), 1):g}" for end in (np.nanmin(own), np.nanmax(own)))
            degrees[-1] = " to ".join(dict.fromkeys(ends))
    return result.kind(contrast) + (f"({', '.join(degrees)})" if degrees else "")


def sidedness(result: Findings, contrast: int | None = None) -> str:
    """Which effects are looked for, in one contrast or in all."""
    kinds = result.dataset["kind"].values if contrast is None else [result.kind(contrast)]
    if not (set(kinds) & set(SIGNED_KINDS) or facts_of(result.facts, Combination)):
        return "effects in any direction"
    tails = {"greater": "positive effects", "less": "negative effects"}
    return tails.get(result.options["alternative"], "two-sided")


def heading(result: Findings) -> str:
    method = METHODS[result.method].replace(" ", "-")
    return f"{method} inference, {sidedness(result)}, alpha {result.options['alpha']:g}"


def analysable(result: Findings) -> int:
    """How many elements had data, in a region of interest or not."""
    regions = facts_of(result.facts, RegionSearched)
    return regions[0].total if regions else result.space.n_elements


def describe_data(result: Findings) -> list[str]:
    """Sentences on what was analysed and what was left out."""
    space, left_out, whole = result.space, result.record("left_out"), analysable(result)
    count = result.dataset.sizes.get("observation")
    sentences = [f"Data: {f'{count:,} observations, ' if count else ''}{counted(space, whole)}."]
    if left_out:
        lost = sum(left_out.values())
        causes = ", ".join(f"{number:,} {cause}" for cause, number in left_out.items())
        sentences.append(
            f"Left out: {counted(space, lost)} ({lost / (lost + whole):.1%}): {causes}."
        )
    return sentences


def describe_deciding(result: Findings) -> list[str]:
    if not result.has(result.deciding) or len(outcomes(result, 0)) < 2:
        return []
    label = result.declared[result.deciding].label
    return [f"{label} decides what survives; the other corrections are for comparison."]


def _survivors(space: Space, outcome: Outcome) -> str:
    details = f"threshold {outcome.rule}"
    details += f", smallest p {outcome.smallest_p}" if outcome.smallest_p else ""
    return f"{counted(space, outcome.count)} survive{'s' * (outcome.count == 1)} ({details})"


def _contrast(result: Findings, contrast: int) -> list[str]:
    stat = result.values("stat", contrast)
    entries = {each.label: _survivors(result.space, each) for each in outcomes(result, contrast)}
    entries[statistic_name(result, contrast)] = f"from {stat.min():.4g} to {stat.max():.4g}"
    entries |= key_numbers(result, contrast)
    width = max(map(len, entries))
    rows = [f"  {label:<{width}}  {text}" for label, text in entries.items()]
    return ["", named_description(result, contrast), *rows]


def featured(result: Findings) -> tuple[list[int], list[str]]:
    """The contrasts that are given in full, and a sentence on any others."""
    every = range(len(result.contrasts))
    if len(every) <= _MOST_CONTRASTS:
        return list(every), []
    shown = [i for i in every if result.survivors(contrast=i).any()]
    others = [result.contrasts[i] for i in every if i not in shown]
    text = (
        f"Nothing survives in {len(others):,} of the {len(every):,} contrasts: {listing(others)}."
    )
    return shown, [text] * bool(others)


def summary(result: Findings) -> str:
    lines = [heading(result), *describe_deciding(result), *describe_data(result)]
    shown, others = featured(result)
    lines += result.record("notes") + others
    for contrast in shown:
        lines += _contrast(result, contrast)
    return encodable("\n".join(lines))
