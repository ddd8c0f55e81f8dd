"""The trees and models of a posterior sample, applied to the sites of an alignment."""

import re
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fwerbayes.errors import InputError, listing
from fwerbayes.resampling import RunKeywords
from phylo.alignment import Alignment
from phylo.bayesian.sample import Posterior
from phylo.bayesian.sampling import ConvergenceWarning, sample_posterior
from phylo.criterion import SearchResult
from phylo.likelihood.assignment import assign
from phylo.likelihood.criterion import LikelihoodProblem, require_lengths
from phylo.likelihood.model_strings import as_model
from phylo.likelihood.models import Model
from phylo.likelihood.parts import Part
from phylo.likelihood.site_models import FittedModel
from phylo.tree import Tree

_PART_NUMBERS = re.compile(r"(.*)\{(\d+(?:,\d+)*)\}")
_AMINO_ACIDS = re.findall("...", "AlaArgAsnAspCysGlnGluGlyHisIleLeuLysMetPheProSerThrTrpTyrVal")


def _column(name: str, number: int, part: Part, columns: Collection[str]) -> str | None:
    """MrBayes marks a parameter with the numbers of the parts that share it, or with "all"."""
    names = [name]
    if part.alphabet.name == "protein" and re.fullmatch(r"pi\(.\)", name):
        names.append(f"pi({_AMINO_ACIDS[part.symbols.index(name[3])]})")
    for own in names:
        for spelling in f"{own}{{{part.name}}}", own, own + "{all}":
            if spelling in columns:
                return spelling
    for column in columns:
        match = _PART_NUMBERS.fullmatch(column)
        if match and match[1] in names and str(number) in match[2].split(","):
            return column
    return None


def _model_shown(number: int, part: Part, columns: Collection[str]) -> Model:
    def has(name: str) -> bool:
        return _column(name, number, part, columns) is not None

    family = (
        ("SYM", "GTR") if has("r(A<->C)") else ("K80", "HKY") if has("kappa") else ("JC", "F81")
    )
    families = {"dna": family, "protein": ("LG", "LG+FO"), "standard": ("Mkv", "Mkv")}
    base = families[part.alphabet.name][has("pi(A)")]
    return as_model(base + "+I" * has("pinvar") + "+G" * has("alpha"))


def _templates(alignment: Alignment, posterior: Posterior) -> tuple[Part, ...]:
    one_model = isinstance(posterior.model, Model | None) and len(alignment.alphabets) == 1
    if one_model and not any("{" in name for name in posterior.traces):
        alignment = alignment.partitioned([])
    parts = assign(replace(alignment, models={}), posterior.model)
    if posterior.model is not None:
        return parts
    shown = (_model_shown(n, part, posterior.traces) for n, part in enumerate(parts, 1))
    return tuple(replace(part, model=model) for part, model in zip(parts, shown, strict=True))


def _fields(number: int, part: Part, posterior: Posterior) -> dict[str, np.ndarray]:
    """The values of each of the model's unset fields, and of its rate, by sample."""
    names = part.model.names(part.symbols)
    wanted = {field: names[field] for field in part.model.unset}
    if _column("m", number, part, posterior.traces):
        wanted["rate"] = ["m"]
    fields = {}
    for field, own in wanted.items():
        columns = [_column(name, number, part, posterior.traces) for name in own]
        if None in columns:
            raise InputError(
                f"The model {part.model} needs {listing(own)}, but the sample has only "
                f"{listing(posterior.traces, 20)}. Give the model that was sampled, with any fixed "
                "values in braces."
            )
        fields[field] = np.column_stack([posterior.traces[str(c)].ravel() for c in columns])
    return fields


@dataclass(frozen=True)
class ParameterSets:
    """`parents` and `lengths` are by (set, node), and each part's `fields` by (set, value)."""

    taxa: tuple[str, ...]
    parents: np.ndarray
    lengths: np.ndarray
    parts: tuple[Part, ...]
    fields: Sequence[dict[str, np.ndarray]]

    @classmethod
    def of(cls, alignment: Alignment, source: Any, options: RunKeywords) -> "ParameterSets":
        """From a `Posterior`; a likelihood search's result, as one set; or a model to sample."""
        if isinstance(source, SearchResult):
            return cls._of_fit(alignment, source)
        if not isinstance(source, Posterior):
            source = sample_posterior(alignment, source, **(options | {"shard": None}))
        elif faults := "; ".join(map(str, source.shortfalls)):
            message = f"The posterior sample has not converged: {faults}."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        first = source.tree(0)
        order = replace(first, lengths=np.arange(first.n_nodes)).with_taxa(alignment.taxa).lengths
        parts = _templates(alignment, source)
        sets = cls(
            alignment.taxa,
            source.parents.reshape(source.n_samples, -1)[:, order],
            source.lengths.reshape(source.n_samples, -1)[:, order],
            parts,
            [_fields(number, part, source) for number, part in enumerate(parts, 1)],
        )
        for name in source.traces:
            if name.lower() in ("lnl", "lnlike") and source.traces[name].any():
                sets._check_last(alignment, float(source.traces[name][-1, -1]))
        return sets

    @classmethod
    def _of_fit(cls, alignment: Alignment, found: SearchResult) -> "ParameterSets":
        if not isinstance(found.model, FittedModel):
            raise InputError(
                "This search has no substitution model. Search with Likelihood(model)."
            )
        tree, parts = require_lengths(found.tree), assign(alignment, found.model)
        tree = tree.with_taxa(alignment.taxa)
        assert tree.lengths is not None
        return cls(tree.taxa, tree.parents[None], tree.lengths[None], parts, [{}] * len(parts))

    def _check_last(self, alignment: Alignment, recorded: float) -> None:
        """The log-likelihood shows whether these are the data and the model that were sampled."""
        tree, parts = self[len(self) - 1]
        space = LikelihoodProblem.of(alignment, parts).workspace(alignment.weights)
        space.set_tree(tree, as_given=True)
        if not abs(space.score() - recorded) < 0.1 + 1e-5 * abs(recorded):
            raise InputError(
                f"The last sample has the log-likelihood {recorded:.2f}, but {space.score():.2f} "
                f"on this alignment under {listing(part.model for part in self.parts)}. Give the "
                "alignment and partition that were sampled, and to read_posterior their model."
            )

    def __len__(self) -> int:
        return len(self.parents)

    def __getitem__(self, number: int) -> tuple[Tree, tuple[Part, ...]]:
        parts = tuple(
            replace(part, model=part.model.with_values({f: v[number] for f, v in own.items()}))
            for part, own in zip(self.parts, self.fields, strict=True)
        )
        return Tree(self.taxa, self.parents[number], self.lengths[number].astype(float)), parts

    def pick(self, rng: np.random.Generator) -> tuple[Tree, tuple[Part, ...]]:
        return self[int(rng.integers(len(self)))]
