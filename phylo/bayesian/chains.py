"""One Markov chain: its start, its warm-up, and a stretch of sampling."""

import math
from dataclasses import dataclass

import numpy as np

from fwerbayes.resampling import Arrays, Block
from phylo.bayesian.kernels.models import move_models
from phylo.bayesian.kernels.state import MOVES, SCORE, TREE_LENGTH, Chain
from phylo.bayesian.kernels.trees import record, start_tour, tour
from phylo.bayesian.priors import Priors
from phylo.likelihood.criterion import LikelihoodProblem
from phylo.likelihood.fitting import fit, informations
from phylo.likelihood.workspace import State

_PROPOSAL = ("centres", "roots", "scales")
_MOST_MODEL_STEPS = 12
# The estimate of a covariance counts the one before it as this many sweeps.
_MEMORY = 40


class _Sampler:
    def __init__(self, task: "Segment", block: Block) -> None:
        problem, self.rng = task.problem, block.draws[0]
        self.space = space = problem.workspace(task.weights, block.stop_if_cancelled)
        m, interface = space.memory, self.rng.bit_generator.ctypes
        n_parts, width = m.coordinates.shape
        sizes = np.array([max(problem.alignment.weights[p.sites].sum(), 1) for p in problem.parts])
        self.chain = Chain(
            next_double=np.frombuffer(interface.next_double, np.intp).item(),
            generator=interface.state_address,
            first_free=int(problem.parts[0].model.rate is not None),
            numbers=np.array([*task.priors.numbers(m.n_edges), 0.0, 0.0]),
            place=np.zeros(2, np.int64),
            counts=np.zeros((len(MOVES), 2), np.int64),
            kinds=space.fitter.kinds,
            shares=sizes / sizes.sum(),
            centres=np.zeros((n_parts, width)),
            roots=np.zeros((n_parts, width * width)),
            scales=2.4 / np.sqrt(m.parts["n_free"]),
            saved=np.zeros((n_parts, width)),
            whitened=np.zeros(width),
            ratios=np.zeros(n_parts),
            scores=np.zeros(n_parts),
        )
        self.n_model_steps = min(width + 1, _MOST_MODEL_STEPS)

    def sweep(self, learning_rate: float = 0.0) -> None:
        m, c = self.space.memory, self.chain
        start_tour(m, c)
        for start, stop in self.space.edge_batches():
            tour(m, c, 2 * (stop - start))
        for start, stop in self.space.pass_batches(self.n_model_steps):
            move_models(m, c, stop - start, learning_rate)

    def position(self) -> np.ndarray:
        position = self.space.memory.coordinates.copy()
        position[:, 0] += math.log(self.space.memory.lengths.sum())
        return position

    def start(self, problem: LikelihoodProblem, weights: np.ndarray) -> np.ndarray:
        """Start on a tree for a random third of the sites. Returns first covariances."""
        space, m = self.space, self.space.memory
        third = weights * (self.rng.random(weights.size) < 1 / 3)
        space.set_tree(problem.starting_tree(third, self.rng, None))
        fit(space, 1.0)
        # The maximum may be at a bound, where the posterior of the logarithm has no mass.
        floor = min(0.5 / max(space.sizes.sum(), 1), 0.05)
        lengths = np.clip(m.lengths, floor, 2.0)
        coordinates = np.clip(m.coordinates, -5, 3)
        if self.chain.first_free:
            coordinates[:, 0] = m.coordinates[:, 0]
        else:
            coordinates[:, 0] -= np.log(self.chain.shares @ np.exp(coordinates[:, 0]))
        space.restore(State(m.ends, lengths, coordinates))
        return np.linalg.inv(informations(space) + np.eye(m.coordinates.shape[1]))

    def warm_up(self, covariances: np.ndarray, n_sweeps: int) -> None:
        """Learn each part's posterior mean and covariance, in windows that double."""
        c = self.chain
        self._propose_from(self.position(), covariances)
        for share in 1, 2, 4, 8:
            positions = []
            for _ in range(max(n_sweeps * share // 15, 2)):
                self.sweep(0.4 / share)
                positions.append(self.position())
            centred = np.array(positions) - np.mean(positions, axis=0)
            if share > 1:
                squares = np.einsum("spi,spj->pij", centred, centred)
                covariances = (squares + _MEMORY * covariances) / (len(centred) + _MEMORY)
            self._propose_from(np.mean(positions[len(positions) // 4 :], axis=0), covariances)
        c.counts[:] = 0

    def _propose_from(self, centres: np.ndarray, covariances: np.ndarray) -> None:
        self.chain.centres[:] = centres
        self.chain.roots[:] = np.linalg.cholesky(covariances).reshape(len(centres), -1)

    def sample(self, n_samples: int, thinning: int) -> Arrays:
        m, c = self.space.memory, self.chain
        parents = np.empty((n_samples, m.spare), np.int32)
        lengths = np.empty((n_samples, m.spare), np.float32)
        coordinates, totals = np.empty((n_samples, *m.coordinates.shape)), np.empty((n_samples, 2))
        for row in range(n_samples):
            for _ in range(thinning):
                self.sweep()
            record(m, c, parents[row], lengths[row])
            coordinates[row], totals[row] = m.coordinates, c.numbers[SCORE : TREE_LENGTH + 1]
        return {"parents": parents, "lengths": lengths, "values": coordinates, "totals": totals}


@dataclass(frozen=True)
class Segment:
    """Draw i takes chain i further from the state in `resume`, or else starts and warms it up.

    It returns the samples, and under names that start with "resume" all that the next one needs.
    """

    problem: LikelihoodProblem
    weights: np.ndarray
    priors: Priors
    n_warm_up: int
    n_samples: int
    thinning: int = 1
    resume: Arrays | None = None

    def __call__(self, block: Block) -> Arrays:
        sampler = _Sampler(self, block)
        if self.resume is None:
            sampler.warm_up(sampler.start(self.problem, self.weights), self.n_warm_up)
        else:
            own = {name: array[block.start] for name, array in self.resume.items()}
            sampler.space.restore(State(*(own[f"resume {name}"] for name in State._fields)))
            for name in (*_PROPOSAL, "counts"):
                getattr(sampler.chain, name)[:] = own[f"resume {name}"]
        found = sampler.sample(self.n_samples, self.thinning)
        resume = sampler.space.state()._asdict()
        resume |= {name: getattr(sampler.chain, name) for name in (*_PROPOSAL, "counts")}
        found |= {f"resume {name}": array for name, array in resume.items()}
        return {name: array[None] for name, array in found.items()}
