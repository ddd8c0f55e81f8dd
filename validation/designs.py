"""Every default method on null data, for each kind of design, as in Eklund et al. 2016.

Real noise is a study's subjects with made-up groups, pairs, covariates or signs, at every second
voxel. Power is the share of runs that find a planted ball of effect.
"""

from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context

import numpy as np
import pandas as pd

import fwerbayes as fb
from benchmarks.common import reference_data
from fwerbayes.io import read_observations
from fwerbayes.resampling import available_cores
from fwerbayes.simulation.fields import SmoothNoise
from fwerbayes.spaces import Volume
from validation.common import Rate

N_RESAMPLES = 100
METHODS = {
    "voxel": "p_fwe_voxel",
    "extent": "p_fwe_extent",
    "mass": "p_fwe_mass",
    "TFCE": "p_fwe_tfce",
    "peak": "p_fwe_peak",
    "Holm": "p_fwe_holm",
    "FDR": "p_fdr_bh",
}


@cache
def _source(noise):
    """The space, and a real study's data in units of each voxel's spread."""
    if noise == "simulated":
        return Volume(np.ones((14, 14, 14), bool), np.eye(4)), None
    folder = reference_data() / "neuro" / noise
    mask = folder / "mask.img" if noise == "wager30" else None
    found = read_observations(folder / ("con*.img" if mask else "*.nii.gz"), mask=mask)
    thinned = np.zeros_like(found.space.mask)
    thinned[::2, ::2, ::2] = True
    data = found.values(0, found.space.n_elements)[:, thinned[found.space.mask]]
    space = Volume(found.space.mask[::2, ::2, ::2], found.space.affine * [2, 2, 2, 1])
    return space, data / data.std(axis=0)


def _noise(noise, rng):
    space, data = _source(noise)
    if data is None:
        fields = SmoothNoise(space.mask, 3)
        return np.array([fields.draw(rng) for _ in range(16)], float)
    return rng.permutation(data)


# Each design gives null data, the direction of a planted effect, and the arguments of `fit`.
def one_sample(data, rng):
    return data * rng.choice([-1, 1], (len(data), 1)), np.ones(len(data)), {}


def two_sample(data, rng):
    group = np.arange(len(data)) % 2
    return data, 2 * group, {"design": "group", "table": {"group": group}}


def paired(data, rng):
    subject, session = np.divmod(np.arange(len(data)), 2)
    table = {"subject": subject, "session": session}
    return (
        data + 3 * rng.normal(size=(len(data), 1))[subject],
        2 * session,
        {"design": "session + subject", "table": table},
    )


def covariates(data, rng):
    values = rng.normal(size=(len(data), 6)) + rng.normal(size=(len(data), 1))
    table = pd.DataFrame(values, columns=[*"xabcde"])
    fitting = {"design": "x + a + b + c + d + e", "contrasts": "x", "table": table}
    return data + values[:, 1:].sum(axis=1, keepdims=True), 1.5 * values[:, 0], fitting


def mean_with_covariates(data, rng):
    shifted, _, fitting = covariates(one_sample(data, rng)[0], rng)
    nuisance = fitting["table"][[*"abcde"]].to_numpy().sum(axis=1).mean()
    fitting |= {"design": "a + b + c + d + e", "contrasts": "mean"}
    return shifted - nuisance, np.full(len(data), 1.5), fitting


def repeated_sessions(data, rng):
    subject = np.arange(2 * len(data)) // 2
    sessions = data[subject] + 0.5 * data[rng.permutation(subject)] * rng.normal(
        size=(subject.size, 1)
    )
    table = {"subject": subject, "group": subject % 2}
    return sessions, 2 * (subject % 2), {"design": "group", "table": table}


def sites(data, rng):
    site = np.arange(len(data)) % 2
    table = {"site": site, "x": rng.normal(size=len(data)) + site}
    fitting = {"design": "x + site", "contrasts": "x", "table": table, "blocks": "site"}
    return data + 3 * site[:, None], table["x"], fitting


def unequal_variances(data, rng):
    small = (np.arange(len(data)) < 0.4 * len(data)).astype(int)
    fitting = {"design": "small", "table": {"small": small}, "variance_groups": "small"}
    return one_sample(data, rng)[0] * (1 + small[:, None]), 4 * small, fitting


DESIGNS = {
    "one sample": one_sample,
    "two samples": two_sample,
    "paired": paired,
    "slope, 5 covariates": covariates,
    "mean, 5 covariates": mean_with_covariates,
    "groups, 2 sessions": repeated_sessions,
    "slope within sites": sites,
    "unequal variances": unequal_variances,
}


def _found(noise, design, planted, seed):
    """The methods by which anything survives; in the planted ball, if there is one."""
    rng, space = np.random.default_rng([seed, *design.encode()]), _source(noise)[0]
    subjects = _noise(noise, rng)
    data, direction, fitting = DESIGNS[design](subjects, rng)
    places = np.argwhere(space.mask)
    ball = np.linalg.norm(places - places[rng.integers(len(places))], axis=1) <= 3
    data = data + planted * 4 / np.sqrt(len(subjects)) * np.outer(direction, ball)
    model = fb.fit(space.image(data.T), mask=space.mask, zeros="data", **fitting)
    run = {
        "n_resamples": N_RESAMPLES,
        "rng": seed,
        "workers": 1,
        "device": "cpu",
        "progress": False,
    }
    results = fb.permute(model, statistics=("voxel", "cluster", "tfce"), **run), fb.correct(model)
    maps = {
        method: result.survivors(name)
        for method, name in METHODS.items()
        for result in results
        if name in result.maps
    }
    bayes = fb.posterior(model, **run)
    maps["Bayes"] = bayes.survivors("p_fwe_moderated")
    return [method for method, alive in maps.items() if (alive & (ball | (not planted))).any()]


def rates(quick):
    noises = ["simulated"] + (["faces16", "wager30"] if reference_data() and not quick else [])
    with ProcessPoolExecutor(1 if quick else available_cores(), get_context("spawn")) as pool:
        for noise in noises:
            runs, planted_runs = (
                (20, 2) if quick else (400, 50) if noise == "simulated" else (200, 25)
            )
            for design in DESIGNS:
                errors, hits = (
                    Counter(
                        m
                        for found in pool.map(partial(_found, noise, design, planted), range(count))
                        for m in found
                    )
                    for planted, count in ((False, runs), (True, planted_runs))
                )
                for method in (*METHODS, "Bayes"):
                    power = hits[method] / planted_runs
                    yield Rate(method, f"{noise}: {design}", errors[method], runs, power)
