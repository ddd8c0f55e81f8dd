"""Null studies of the kinds that labs have, most of which break a textbook assumption."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

# The most that an error rate may be: where errors are exchangeable or symmetric, and otherwise.
EXACT, APPROXIMATE = 0.065, 0.075


@dataclass(frozen=True)
class NullStudy:
    """`make(noise, rng)` gives null data, the direction of a true effect, and `fit`'s keywords.

    `rng` is for the design alone; the noise has its own.

    `textbook` is the shuffle that FSL or PALM would use, and `holds` says whether it is valid.
    """

    make: Callable
    bound: float
    textbook: str = "permute"
    holds: bool = False


def _formula(main, table, n_covariates, follow, rng):
    """Adds covariates that are correlated with `follow`."""
    extra = {f"c{i}": rng.normal(size=len(follow)) + 0.4 * follow for i in range(n_covariates)}
    return {"design": " + ".join([main, *extra]), "contrasts": main, "table": table | extra}


def groups(noise, rng, sizes, sd=1.0, share=1.0, covariates=0, skewness=0, mirror=False, **fitting):
    """The first group's SD is `sd` in a `share` of the voxels; with `mirror`, 1 / sd elsewhere."""
    group = np.repeat(np.arange(len(sizes)), sizes)
    n, first = group.size, group == 0
    data = noise.lognormal(n, skewness) if skewness else noise.exchangeable(n)
    affected = np.arange(data.shape[1]) < share * data.shape[1]
    data[first] *= np.where(affected, sd, 1 / sd if mirror else 1)
    table = {"group": [*np.array(["a", "b", "c"])[group]]}
    return data, first, _formula("group", table, covariates, first, rng) | fitting


def slope(noise, rng, n, spread=0.0, covariates=0, skewed=False):
    x = rng.normal(size=n)
    data, score = (
        noise.exchangeable(n) * np.exp(spread * x)[:, None],
        np.exp(x) if skewed else x,
    )
    return data, score, _formula("x", {"x": score}, covariates, x, rng)


def mean(noise, rng, n, skewness=0, covariates=0, mirror=False, sd=1.0, spread=0.0):
    data = noise.lognormal(n, skewness) if skewness else noise.symmetric(n)
    data[:, : data.shape[1] // 2] *= -1 if mirror else 1
    data[: n // 2] *= sd
    data *= np.exp(spread * rng.normal(size=(n, 1)))
    table = {f"c{i}": rng.normal(size=n) for i in range(covariates)}
    table |= {"group": ["a"] * (n // 2) + ["b"] * (n - n // 2)} if sd != 1 else {}
    fitting = {"design": " + ".join(table), "contrasts": "mean", "table": table} if table else {}
    return data, np.ones(n), fitting


def lesions(noise, rng, n):
    """Each voxel is damaged in 7 to 30% of the patients, and in at least one."""
    score, fields = np.exp(rng.normal(size=n)), noise.normal(n)
    limits = np.minimum(np.linspace(0.5, 1.5, fields.shape[1]), fields.max(axis=0))
    data = (fields >= limits).astype(float)
    return data, score, {"design": "score", "table": {"score": score}}


def sites(noise, rng, sd=1.0):
    """The groups are unbalanced over three sites, which differ, and which the formula omits."""
    site = np.repeat([0, 1, 2], 20)
    patient = np.concatenate([np.arange(20) < count for count in (3, 6, 12)])
    data = noise.exchangeable(60) * np.where(patient, sd, 1)[:, None]
    table = {"group": np.where(patient, "p", "c"), "site": np.array([*"xyz"])[site]}
    fitting = {"design": "group", "table": table, "blocks": "site"}
    return data + np.roll(noise.symmetric(3), 1, axis=1)[site], patient, fitting


def _within(noise, rng, subject, varying, sd=None):
    """Each subject has a mean of its own, and its own effect of each of the `varying` columns."""
    count = subject.max() + 1
    data = noise.symmetric(subject.size) + 2 * noise.symmetric(count)[subject]
    for column in varying:
        data += column[:, None] * noise.symmetric(count)[subject]
    return data if sd is None else data * sd[:, None]


def visits(
    noise, rng, formula, tested, sizes=(15, 15), n_visits=4, dropout=0.0, sd=1.0, factor=False
):
    """Subjects' slopes differ. Patients drop out twice as often as controls."""
    subject, time = np.divmod(np.arange(sum(sizes) * n_visits), n_visits)
    patient = subject < sizes[0]
    leaves = rng.random(subject.size) < dropout * (1 + patient) * (time > 1)
    stays = np.cumsum(leaves.reshape(-1, n_visits), axis=1).ravel() == 0
    subject, time, patient = subject[stays], time[stays], patient[stays]
    data = _within(noise, rng, subject, [time - 1.0], np.where(patient, sd, 1))
    table = {
        "participant_id": subject,
        "group": np.where(patient, "p", "c"),
        "time": [f"v{each}" for each in time] if factor else time,
    }
    direction = time * patient if tested != "group" else patient
    return data, direction, {"design": formula, "contrasts": tested, "table": table}


def conditions(noise, rng, n, runs, varies=True, skewness=0):
    subject, condition = np.arange(2 * n * runs) // (2 * runs), np.arange(2 * n * runs) % 2
    data = _within(noise, rng, subject, [condition * 1.0] * varies)
    if skewness:
        data += 3 * condition[:, None] * noise.lognormal(n, skewness)[subject]
    table = {"participant_id": subject, "condition": np.array(["a", "b"])[condition]}
    return data, condition, {"design": "condition + participant_id", "table": table}


def two_by_two(noise, rng, n):
    subject, cell = np.divmod(np.arange(4 * n), 4)
    a, b = cell // 2, cell % 2
    data = _within(noise, rng, subject, [2.0 * a, 1.0 * b])
    table = {"participant_id": subject, "a": np.array(["p", "q"])[a], "b": np.array(["r", "s"])[b]}
    return data, a, {"design": "a * b + participant_id", "contrasts": "a", "table": table}


def _study(make, bound, textbook="permute", holds=False, **settings):
    return NullStudy(partial(make, **settings), bound, textbook, holds)


_valid, _flipped = partial(_study, bound=EXACT, holds=True), partial(_study, textbook="flip")
_unequal = partial(_study, bound=APPROXIMATE)
_welch = partial(_flipped, groups, variance_groups="group")
_MIXED = "group * time + participant_id"

STUDIES = {
    "one sample of 16": _valid(mean, textbook="flip", n=16),
    "15 v 15": _valid(groups, sizes=(15, 15)),
    "15 pairs": _valid(conditions, n=15, runs=1),
    "15 v 45": _valid(groups, sizes=(15, 45)),
    "8 v 22": _valid(groups, sizes=(8, 22)),
    "4 v 30": _valid(groups, sizes=(4, 30)),
    "15 v 45, lognormal": _valid(groups, sizes=(15, 45), skewness=6),
    "a lognormal regressor, n = 30": _valid(slope, n=30, skewed=True),
    "a slope with 5 covariates, n = 16": _valid(slope, n=16, covariates=5),
    "a mean with 5 covariates, n = 16": _flipped(mean, EXACT, n=16, covariates=5),
    "lesions against a skewed score": _valid(lesions, n=60),
    "groups within sites": _valid(sites),
    "15 v 45, SD 1.5 to 1": _unequal(groups, sizes=(15, 45), sd=1.5),
    "15 v 45, SD 2 to 1 in a tenth": _unequal(groups, sizes=(15, 45), sd=2, share=0.1),
    "8 v 22, SD 1.5 to 1": _unequal(groups, sizes=(8, 22), sd=1.5),
    "30 v 90, SD 1.5 to 1, 11 covariates": _unequal(groups, sizes=(30, 90), sd=1.5, covariates=11),
    "4 v 30, SD 1.5 to 1": _unequal(groups, sizes=(4, 30), sd=1.5),
    "a slope, SD = exp(0.3 x)": _unequal(slope, n=60, spread=0.3),
    "variance groups, 7 v 23": _welch(EXACT, holds=True, sizes=(7, 23)),
    "variance groups, 3 v 17": _welch(EXACT, sizes=(3, 17)),
    "a mean, skewness 0.5, n = 20": _flipped(mean, APPROXIMATE, n=20, skewness=0.5),
    "a mean, skewness 1, n = 60": _flipped(mean, APPROXIMATE, n=60, skewness=1),
    "group:time, slopes differ": _study(visits, EXACT, formula="group * time", tested="group:time"),
    "group:time with dropout": _unequal(
        visits, formula="time + group:time + participant_id", tested="group:time", dropout=0.2
    ),
    "four runs in each condition": _study(conditions, EXACT, n=12, runs=4),
    "2 x 2 within subjects": _study(two_by_two, EXACT, n=16),
    # These were made to break the rule that chooses the null.
    "one sample of 12, each with its own SD": _valid(mean, textbook="flip", n=12, spread=0.5),
    "10 v 10, SD 2 to 1": _unequal(groups, sizes=(10, 10), sd=2),
    "15 v 45, SD 1.15 to 1": _unequal(groups, sizes=(15, 45), sd=1.15),
    "15 v 25, SD 2 or 1/2 by voxel": _unequal(groups, sizes=(15, 25), sd=2, share=0.5, mirror=True),
    "three groups of 12, SD 2, 1, 1": _unequal(groups, sizes=(12, 12, 12), sd=2),
    "15 v 45, SD 1.5 to 1, skewness 1": _unequal(groups, sizes=(15, 45), sd=1.5, skewness=1),
    "variance groups, 3 v 17, SD 2 to 1": _welch(APPROXIMATE, sizes=(3, 17), sd=2),
    "groups within sites, SD 2 to 1": _unequal(sites, sd=2),
    "a mean of two groups, SD 3 to 1": _flipped(mean, APPROXIMATE, n=20, sd=3),
    "a mean, skewness 1 or -1 by voxel": _flipped(mean, APPROXIMATE, n=40, skewness=1, mirror=True),
    "pairs with skewed differences": _unequal(conditions, n=40, runs=1, skewness=1.5),
    "a mixed ANOVA, 10 v 20, SD 2 to 1, dropout": _flipped(
        visits,
        APPROXIMATE,
        formula=_MIXED,
        tested=None,
        sizes=(10, 20),
        dropout=0.1,
        sd=2,
        factor=True,
    ),
}
