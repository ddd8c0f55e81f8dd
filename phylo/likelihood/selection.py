"""The choice of a substitution model by the Bayesian information criterion."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from fwerbayes.errors import InputError
from fwerbayes.resampling import Arrays, Block, Draws, Job, RunKeywords, RunOptions, Streams, run
from phylo.alignment import Alignment
from phylo.criterion import Effort
from phylo.formats import as_tree
from phylo.inputs import analysable
from phylo.likelihood.assignment import make_part
from phylo.likelihood.criterion import Likelihood, LikelihoodProblem
from phylo.likelihood.fitting import fit_fully
from phylo.likelihood.model_strings import as_model
from phylo.likelihood.models import Model
from phylo.likelihood.parts import Part
from phylo.likelihood.site_models import SiteModels
from phylo.model_names import DNA_FAMILIES, PROTEIN_MATRICES
from phylo.tree import Tree

if TYPE_CHECKING:
    import pandas as pd

_RATES = ("", "+I", "+I+G", "+R2", "+R3", "+R4", "+R5")
_BASES = {
    "dna": tuple(name for names in DNA_FAMILIES for name in names),
    "protein": tuple(name + own for name in PROTEIN_MATRICES for own in ("", "+F")),
}
# The kind of rate variation hardly changes the order of the matrices. So all are tried with +G,
# and those with the other kinds that are among this many best and within this much BIC.
_N_LEADERS, _LEAD = 4, 20.0
_TOLERANCE = 0.01


@dataclass(frozen=True, eq=False, repr=False)
class ModelSelection:
    """The models that `select_model` compared. It can be given wherever a model can.

    Attributes
    ----------
    model : object
        The best model of each partition, with its values still to be estimated.
    table : pandas.DataFrame
        Each partition's candidates, best first. `weight` is the approximate posterior probability.
    tree : Tree
        The topology on which they were compared.

    Examples
    --------
    >>> import phylo
    >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
    >>> selection = phylo.select_model(alignment, ["JC", "K80"])
    >>> selection.table["model"].tolist(), phylo.Likelihood(selection)
    (['K80', 'JC'], Likelihood(K80))
    """

    model: SiteModels
    table: "pd.DataFrame"
    tree: Tree

    @property
    def best(self) -> str:
        """The best model of each partition, as text."""
        return str(self.model)

    def __repr__(self) -> str:
        leaders = self.table.groupby("part", sort=False).head(5)
        text = leaders.to_string(index=False, float_format="{:.3f}".format)
        return f"Best model by BIC: {self.best}\n\n{text}"


def _default_candidates(alignment: Alignment, part: Part) -> list[Model]:
    if part.model.datatype in _BASES:
        return [as_model(base + "+G") for base in _BASES[part.model.datatype]]
    columns = alignment.states[:, part.sites[alignment.weights[part.sites] > 0]]
    base = "Mk" if np.bitwise_and.reduce(columns).any() else "Mkv"
    return [as_model(base), as_model(base + "+G")]


def _candidates(alignment: Alignment, part: Part, given: list[Model] | None) -> list[Part]:
    models = [model for model in given or () if model.datatype == part.alphabet.name]
    if given and not models and alignment.datatype != "mixed":
        models = given
    models = models or _default_candidates(alignment, part)
    if len({model.variable_only for model in models}) > 1:
        raise InputError(
            "Models of variable characters only (Mkv, +ASC) describe other data than the rest, so "
            "their likelihoods do not compare. Give candidates of one kind."
        )
    return [make_part(alignment, part.name, part.sites, model) for model in models]


@dataclass(frozen=True)
class _Fits:
    alignment: Alignment
    tree: Tree
    candidates: tuple[tuple[int, Part], ...]

    def __call__(self, block: Block) -> Arrays:
        number, part = self.candidates[block.start]
        alone = LikelihoodProblem.of(self.alignment, (part,))
        space = alone.workspace(alone.alignment.weights, block.stop_if_cancelled)
        space.set_tree(self.tree)
        fit_fully(space, _TOLERANCE)
        row = number, space.score(), space.fitted_model().n_parameters, space.sizes[0]
        return {"fits": np.array([row])}


def _bic(fits: np.ndarray) -> np.ndarray:
    _, scores, counts, sizes = fits.T
    return np.asarray(counts * np.log(np.maximum(sizes, math.e)) - 2 * scores)


def _with_other_rates(tried: list[tuple[int, Part]], bic: np.ndarray) -> list[tuple[int, Part]]:
    """The leading matrices of each part, with each other kind of rate variation."""
    more = []
    for number, group in groupby(range(len(tried)), lambda row: tried[row][0]):
        rows = sorted(group, key=bic.__getitem__)[:_N_LEADERS]
        for part in (tried[row][1] for row in rows if bic[row] <= bic[rows[0]] + _LEAD):
            base = str(part.model).removesuffix("+G")
            more += [(number, replace(part, model=as_model(base + rates))) for rates in _RATES]
    return more


def select_model(
    alignment: Any,
    candidates: Iterable[str] | None = None,
    *,
    tree: Any = None,
    **options: Unpack[RunKeywords],
) -> ModelSelection:
    """Choose each partition's substitution model by BIC, on one topology.

    Parameters
    ----------
    alignment : Alignment, path or dict
        Anything that `read_alignment` takes.
    candidates : list of str, optional
        By default every DNA family, or every protein matrix with and without +F, with +G; and then
        the four best, if within 20 of BIC, with equal rates, +I, +I+G and +R2 to +R5. For
        morphology, Mkv with and without +G.
    tree : Tree, path or str, optional
        By default that of a quick likelihood search.
    **options
        `rng` (the seed, 0 by default), `workers`, `executor`, `checkpoint`, `shard` and `progress`.
        Only `rng` changes the result.

    Returns
    -------
    ModelSelection
        With `best` and `table`. It can be given wherever a model can.

    References
    ----------
    Schwarz (1978). Estimating the dimension of a model. Annals of Statistics 6: 461-464.

    Examples
    --------
    >>> import phylo
    >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
    >>> phylo.select_model(alignment, ["JC", "K80", "K80+G"]).best
    'K80+G'
    """
    import pandas as pd

    settings, data = RunOptions.of(**options), analysable(alignment)
    if isinstance(candidates, str) or not isinstance(candidates, Iterable | None):
        raise InputError(f"candidates={candidates!r} is not allowed. Give a list of models.")
    given = None if candidates is None else [as_model(text) for text in candidates]
    data = replace(data, models={})  # A partition file's models are what is being chosen anew.
    by_type = {model.datatype: model for model in given or ()}
    problem = Likelihood(by_type.get("standard") if len(by_type) == 1 else None).prepare(data)
    tried = [(p, c) for p, part in enumerate(problem.parts) for c in _candidates(data, part, given)]
    if tree is None:
        topology = problem.best(data.weights, Effort(np.random.default_rng(settings.seed))).tree(
            data.taxa
        )
    else:
        topology = as_tree(tree, data.taxa)

    def fitted(name: str, some: list[tuple[int, Part]]) -> np.ndarray:
        draws = Draws(Streams(), len(some), settings.seed)
        return run(Job(name, _Fits(data, topology, tuple(some)), draws, 1), settings)["fits"]

    fits = fitted("models", tried)
    chosen_here = [
        row
        for row, (_, part) in enumerate(tried)
        if part.model.datatype in set(_BASES) - set(by_type)
    ]
    if more := _with_other_rates([tried[row] for row in chosen_here], _bic(fits)[chosen_here]):
        tried, fits = tried + more, np.vstack([fits, fitted("rates", more)])
    numbers, scores, counts, _ = fits.T
    table = pd.DataFrame(
        {
            "part": [part.name for _, part in tried],
            "model": [str(part.model) for _, part in tried],
            "log_likelihood": scores,
            "n_parameters": counts.astype(int),
            "bic": _bic(fits),
        }
    )
    table["delta"] = table.bic - table.bic.groupby(numbers).transform("min")
    odds = np.exp(-table.delta / 2)
    table["weight"] = odds / odds.groupby(numbers).transform("sum")
    best = tuple(tried[row][1] for row in table.bic.groupby(numbers).idxmin())
    ranked = table.iloc[np.lexsort((table.bic, numbers))].reset_index(drop=True)
    return ModelSelection(SiteModels(best, data.n_sites), ranked, topology)
