"""Error rates of joint families, combinations and conjunctions, in tiny studies.

The modalities' noise is correlated, and every study has a real effect somewhere.
"""

import numpy as np
from scipy import sparse

import fwerbayes as fb
from validation.common import Rate

OPTIONS = {"n_resamples": 100, "device": "cpu", "workers": 1, "progress": False}
GROUPS = np.c_[np.ones(32), np.arange(32) < 10]
CHAIN = sparse.eye_array(60, k=1)


def correlated(rng, n, count, share=0.6):
    """Two modalities, which have this share of their variance in common."""
    noise = rng.normal(size=(3, n, count))
    return noise[0] * share**0.5 + noise[1:] * (1 - share) ** 0.5


def unlike_spaces(rng, seed):
    """The effect is in the table alone, and TFCE decides."""
    line, table = correlated(rng, 14, 62)
    line, table = line[:, 2:] + line[:, 1:-1] + line[:, :-2], table[:, :8]
    table[:, 0] += 1
    models = {"line": fb.fit(line, adjacency=CHAIN), "table": fb.fit(table)}
    line, table = (r.survivors() for r in fb.permute_jointly(models, rng=seed, **OPTIONS).values())
    return line.any() or table[1:].any(), table[0]


def unlike_noise(rng):
    """Alone, the first would be permuted and the second flipped."""
    skewed, unequal = correlated(rng, 32, 40)
    skewed, unequal = np.exp(0.6 * skewed), unequal * (1 + GROUPS[:, 1:])
    skewed[:, 0] += 1.5 * GROUPS[:, 1]
    return {"skewed": fb.fit(skewed, GROUPS, [0, 1]), "unequal": fb.fit(unequal, GROUPS, [0, 1])}


def joint_with_unlike_noise(rng, seed):
    found = fb.permute_jointly(unlike_noise(rng), rng=seed, **OPTIONS)
    skewed, unequal = (result.survivors() for result in found.values())
    return unequal.any() or skewed[1:].any(), skewed[0]


def fisher_with_unlike_noise(rng, seed):
    kept = fb.permute(fb.combine(unlike_noise(rng), "fisher"), rng=seed, **OPTIONS).survivors()
    return kept[1:].any(), kept[0]


def stouffer(rng, seed):
    data = correlated(rng, 14, 20, 0.8)
    data[0, :, 0] += 2
    model = fb.combine([*map(fb.fit, data)], "stouffer")
    kept = fb.permute(model, rng=seed, **OPTIONS).survivors()
    return kept[1:].any(), kept[0]


def stouffer_with_gaps(rng, seed):
    """Alone, each would be permuted among the subjects that it has."""
    design, data = np.c_[np.ones(24), rng.normal(size=24)], correlated(rng, 24, 20, 0.8)
    data[0, :, 0] += 2 * design[:, 1]
    data[0, :5, ::2] = data[1, -5:, ::2] = np.nan
    model = fb.combine([fb.fit(d, design, [0, 1], min_coverage=0.7) for d in data], "stouffer")
    kept = fb.permute(model, rng=seed, **OPTIONS).survivors()
    return kept[1:].any(), kept[0]


def crossed_conjunction(rng, seed):
    """The worst case: wherever one effect is absent, the other is huge."""
    data = rng.normal(size=(2, 14, 21)) + rng.normal(size=(2, 14, 1))
    data[0, :, 1:11] += 9
    data[1, :, 11:] += 9
    data[..., 0] += 1.6
    kept = fb.conjunction([fb.permute(fb.fit(d), rng=seed, **OPTIONS) for d in data]).survivors()
    return kept[1:].any(), kept[0]


STUDIES = {
    ("permute_jointly", "TFCE on a line, and a table"): unlike_spaces,
    ("permute_jointly", "10 v 22, one skewed, one with SD 2 to 1"): joint_with_unlike_noise,
    ("combine, Fisher", "10 v 22, one skewed, one with SD 2 to 1"): fisher_with_unlike_noise,
    ("combine, Stouffer", "means, correlated by 0.8"): stouffer,
    ("combine, Stouffer", "slopes, other gaps in each"): stouffer_with_gaps,
    ("conjunction", "one huge effect at every element"): crossed_conjunction,
}


def rates(quick):
    runs = 60 if quick else 2000
    for (method, setting), study in STUDIES.items():
        outcomes = [study(np.random.default_rng([17, seed]), seed) for seed in range(runs)]
        errors, hits = np.sum(outcomes, axis=0)
        yield Rate(method, setting, int(errors), runs, hits / runs)
