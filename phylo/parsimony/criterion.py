"""The parsimony criterion, and how hard it searches."""

import math
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from fwerbayes.errors import InputError, check_choice, check_count, check_positive
from fwerbayes.resampling import Arrays, Block, Draws, Job, Streams, run
from phylo.alignment import Alignment
from phylo.constraints import Constraint
from phylo.criterion import Effort, Problem, SearchResult
from phylo.parsimony.lengths import StepCounter
from phylo.parsimony.moves import ALL_SPR, ALL_TBR
from phylo.parsimony.patterns import Patterns
from phylo.parsimony.searcher import Searcher
from phylo.parsimony.workspace import PARENTS, SPLITS, STRICT
from phylo.tree import Tree

MAX_EXACT_TAXA = 30
MAX_TREES = 10_000
_EXACT_SLICES = 5  # The work that "auto" spends on a proof.
_TREES_PER_START = 8  # Equally short trees can lie on islands that no single move connects.


class _Plan(NamedTuple):
    exact_taxa: int  # The most taxa for which "auto" tries branch and bound,
    tbr_taxa: int  # and for which it ends with every TBR move, not just the promising ones.
    tie_work: int  # The work spent on equally short trees, for each place in the pool.


_REPLICATE, _THOROUGH = _Plan(8, 30, 1000), _Plan(14, 2000, 200_000)


@dataclass(frozen=True, repr=False)
class Parsimony:
    """Judge trees by their length: the fewest weighted changes that explain the data.

    Parameters
    ----------
    search : {"auto", "tbr", "spr", "exact"}
        "auto" is random addition, TBR and the ratchet, from new starts until 4 to 12 agree; up to
        14 taxa it also tries branch and bound for about a second. "tbr" and "spr" have no ratchet.
        "exact" is branch and bound, however long it takes. A replicate is one start with a shorter
        ratchet: no SPR move shortens its tree, nor any TBR move up to 30 taxa, and up to 8 taxa it
        is exact.
    effort : float
        Multiplies the rounds of the ratchet and the number of starts.
    max_trees : int
        The most equally short trees to keep. Where there are more, these are a sample.

    References
    ----------
    Fitch (1971). Toward defining the course of evolution: minimum change for a specific tree
    topology. Systematic Zoology 20: 406-416.

    Nixon (1999). The parsimony ratchet, a new method for rapid parsimony analysis. Cladistics 15:
    407-414.

    Examples
    --------
    >>> import phylo
    >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
    >>> phylo.search(alignment, phylo.Parsimony("exact")).exact
    True
    """

    search: str = "auto"
    effort: float = 1
    max_trees: int = 100

    def __post_init__(self) -> None:
        check_choice("search", self.search, ("auto", "tbr", "spr", "exact"))
        check_positive("effort", self.effort)
        check_count("effort", math.ceil(self.effort), 1, 10_000)
        object.__setattr__(
            self, "max_trees", check_count("max_trees", self.max_trees, 1, MAX_TREES)
        )

    @property
    def higher_is_better(self) -> bool:
        """False: a shorter tree is better."""
        return False

    def prepare(self, alignment: Alignment) -> "ParsimonyProblem":
        if self.search == "exact" and alignment.n_taxa > MAX_EXACT_TAXA:
            raise InputError(
                f"An exact search of {alignment.n_taxa} taxa would not end; the limit is "
                f"{MAX_EXACT_TAXA}. Use search='auto'."
            )
        return ParsimonyProblem(alignment, Patterns.of(alignment), self)

    def __repr__(self) -> str:
        changed = (f for f in fields(self) if getattr(self, f.name) != f.default)
        return f"Parsimony({', '.join(f'{f.name}={getattr(self, f.name)!r}' for f in changed)})"


@dataclass(frozen=True)
class ParsimonyProblem(Problem):
    alignment: Alignment
    patterns: Patterns
    settings: Parsimony

    def informative(self) -> np.ndarray:
        return np.bincount(self.patterns.sites, minlength=self.alignment.n_sites) > 0

    def score(self, tree: Tree, weights: np.ndarray) -> float:
        return float(StepCounter(self.alignment, weights).steps(tree.unrooted()).sum())

    def starting_tree(
        self, weights: np.ndarray, rng: np.random.Generator, constraint: Constraint | None = None
    ) -> Tree:
        """A short binary tree, quickly, from which another criterion can climb."""
        searcher = Searcher(self.patterns, weights, Effort(rng, constraint=constraint), 1)
        searcher.start()
        return self._binary(searcher.table(PARENTS)[0])

    def start_once(self, searcher: Searcher) -> None:
        """Random addition, a climb, and the ratchet."""
        searcher.start()
        if self.settings.search in ("auto", "exact"):
            n = self.alignment.n_taxa
            patience = min(n * n / 8, 2 * n + 100) if searcher.effort.thorough else n / 5 - 5
            searcher.ratchet(math.ceil(self.settings.effort * max(4, patience)))

    def search(self, weights: np.ndarray, effort: Effort) -> SearchResult:
        n, method = self.alignment.n_taxa, self.settings.search
        plan = _THOROUGH if effort.thorough else _REPLICATE
        n_kept = self.settings.max_trees if effort.ties else 1
        searcher = Searcher(self.patterns, weights, effort, n_kept)
        if effort.thorough and (n > _REPLICATE.exact_taxa or method in ("tbr", "spr")):
            for half_edges in _Starts(self, weights, effort.constraint).best_trees(effort):
                searcher.keep(half_edges)
        else:
            self.start_once(searcher)
        proved = n <= 4 or not searcher.best  # Three trees are all each other's neighbours.
        if not proved and (method == "exact" or (method == "auto" and n <= plan.exact_taxa)):
            proved = searcher.try_every_tree(math.inf if method == "exact" else _EXACT_SLICES)
        every_tbr = method == "tbr" or (method != "spr" and n <= plan.tbr_taxa)
        searcher.swap_kept(ALL_TBR if every_tbr else ALL_SPR, plan.tie_work * n_kept)
        return self._result(searcher, weights, proved)

    def _binary(self, parents: np.ndarray) -> Tree:
        return Tree(self.alignment.taxa, parents.astype(np.int32))

    def _result(self, searcher: Searcher, weights: np.ndarray, exact: bool) -> SearchResult:
        effort, parents = searcher.effort, searcher.table(PARENTS)
        first, strict = self._binary(parents[0]), searcher.table(STRICT)
        length = searcher.length + float(self.patterns.fixed @ weights)
        if not searcher.is_exact:
            length = self.score(first, weights)
        if not effort.ties:
            return SearchResult((first,), length, exact=exact)
        hashes = np.sort(strict, axis=None)
        counts = hashes.searchsorted(strict[0], "right") - hashes.searchsorted(strict[0])
        shared = first.collapsed((strict[0] == 0) | (counts < len(strict)))
        if not effort.each_tie:
            return SearchResult((shared,), length, exact=exact)
        pairs = list(zip(map(self._binary, parents), searcher.table(SPLITS) == 0, strict=True))
        if effort.constraint is not None:
            pairs = [(tree, effort.constraint.collapsible(tree, mask)) for tree, mask in pairs]
        if effort.thorough:
            counter = StepCounter(self.alignment, weights)
            trees = [_with_steps(tree, unsupported, counter, effort) for tree, unsupported in pairs]
        else:
            trees = [tree.collapsed(unsupported) for tree, unsupported in pairs]
        return SearchResult(tuple(trees), length, exact=exact, shared=shared)


def _with_steps(tree: Tree, unsupported: np.ndarray, counter: StepCounter, effort: Effort) -> Tree:
    """Collapsing every unsupported branch at once can lengthen a tree; this never does."""
    effort.check()
    steps = counter.steps(tree, unsupported)
    steps[-1] = math.nan
    return replace(tree, lengths=steps).collapsed(unsupported & (steps == 0))


@dataclass(frozen=True)
class _Starts:
    """Independent searches, until enough of them agree on the least length."""

    problem: ParsimonyProblem
    weights: np.ndarray
    constraint: Constraint | None

    def __call__(self, block: Block) -> Arrays:
        effort = Effort(
            block.draws[0],
            thorough=True,
            ties=False,
            constraint=self.constraint,
            check=block.stop_if_cancelled,
        )
        searcher = Searcher(self.problem.patterns, self.weights, effort, _TREES_PER_START)
        self.problem.start_once(searcher)
        trees = searcher.half_edges()
        return {
            "length": np.array([searcher.best]),
            "count": np.array([len(trees)]),
            "trees": trees,
        }

    def best_trees(self, effort: Effort) -> np.ndarray:
        cheap = min(max(1000 // self.problem.alignment.n_taxa, 4), 12)
        needed = math.ceil(cheap * self.problem.settings.effort)

        def shortest(found: Arrays) -> np.ndarray:
            return np.asarray(found["length"] == found["length"].min())

        draws = Draws(Streams(), 6 * needed, int(effort.rng.integers(2**63)))
        job = Job(
            "search", self, draws, 1, until=lambda f: shortest(f).sum() >= needed, check_every=1
        )
        found = run(job, effort.job_options)
        return found["trees"][np.repeat(shortest(found), found["count"])]
