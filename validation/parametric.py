"""Studies that try to break the rule by which `correct` keeps its p-values valid.

Run with `python -m validation.parametric [--runs N] [WORDS]`, for the rows whose names hold WORDS.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import nibabel as nib
import numpy as np
from scipy import ndimage, stats

import fwerbayes as fb
from benchmarks.common import print_table, reference_data
from fwerbayes.classical.elements import Tests
from fwerbayes.classical.regions import measure_region
from fwerbayes.classical.validity import Search, valid_tests
from fwerbayes.design.exchangeability import Exchangeability
from fwerbayes.design.partition import Contrast
from fwerbayes.models import Study as Analysed
from fwerbayes.models.linear.model import LinearModel
from fwerbayes.provenance import Fact
from fwerbayes.resampling import single_threaded_blas
from fwerbayes.spaces import Columns, Volume
from validation.common import ALPHA, Rate

SIDE = 32
SIZE = SIDE * SIDE
SLICE = Volume(mask=np.ones((SIDE, SIDE, 1), bool), affine=np.eye(4))
# The planted effect's expected t, in an image and in a small table.
PLANTED_T, PLANTED_T_OF_FEW = 5.0, 3.0


def normal(rng, n):
    """Independent elements leave Bonferroni no room to spare."""
    return rng.standard_normal((n, SIZE))


def smooth(rng, n):
    """With a FWHM of 5 elements, so that the random field decides."""
    fields = normal(rng, n).reshape(n, SIDE, SIDE)
    return ndimage.gaussian_filter(fields, (0, 2.12, 2.12), mode="wrap").reshape(n, SIZE) * 7.5


def skewed(skewness):
    shape = 4 / skewness**2
    return lambda rng, n: (rng.gamma(shape, size=(n, SIZE)) - shape) / np.sqrt(shape)


def mirrored(rng, n):
    """Skewed one way in half of the elements, and the other way in the rest."""
    return skewed(1)(rng, n) * (-1) ** np.arange(SIZE)


def columns(count, correlation=0.0):
    """A small table of measures."""
    weights = np.sqrt([1 - correlation, correlation])
    return lambda rng, n: (
        weights[0] * rng.normal(size=(n, count)) + weights[1] * rng.normal(size=(n, 1))
    )


def heavy(rng, n):
    return rng.standard_t(5, (n, SIZE))


def uniform(rng, n):
    return rng.uniform(-1, 1, (n, SIZE))


@cache
def _wager30():
    folder = reference_data() / "neuro" / "wager30"
    files = sorted(folder.glob("con_*.img"))
    mask = fb.fit(files, mask=folder / "mask.img").study.space.mask
    data = np.array([np.squeeze(nib.load(file).get_fdata())[mask] for file in files])
    data = data[:, :: data.shape[1] // SIZE][:, :SIZE]
    return data - data.mean(axis=0)


def wager30(rng, n):
    """Voxels from all over the brain, so that smoothness gives little room to spare."""
    return rng.permutation(_wager30())[:n]


@dataclass
class Study:
    """`effect` is the tested effect's pattern over the observations."""

    data: np.ndarray
    effect: np.ndarray
    design: Any
    contrast: Any
    options: dict[str, Any] = field(default_factory=dict)


def mean(rng, noise, n):
    return Study(noise(rng, n), np.ones(n), np.ones((n, 1)), [1])


def groups(rng, noise, sizes, sd=1.0, share=1.0, other_sd=1.0, welch=False):
    """The first group is `sd` times as noisy in a share of the elements, the second elsewhere."""
    group, edge = np.repeat(range(len(sizes)), sizes), int(share * SIZE)
    data = noise(rng, group.size)
    data[group == 0, :edge] *= sd
    data[group == 1, edge:] *= other_sd
    contrast = np.diff(np.eye(len(sizes)), axis=0).squeeze()
    options = {"variance_groups": group} if welch else {}
    effect = (group == 0) - np.mean(group == 0)
    return Study(data, effect, np.eye(len(sizes))[group], contrast, options)


def slope(rng, noise, n, growth=0.0, share=1.0, skew=False):
    score, data = rng.normal(size=n), noise(rng, n)
    data[:, : int(share * SIZE)] *= np.exp(growth * score)[:, None]
    score = np.exp(score) if skew else score
    return Study(data, score - score.mean(), np.c_[score, np.ones(n)], [1, 0])


def visits(rng, noise, sizes, spread=0.0, share=1.0, sd=1.0, dropout=0.0, main=False):
    """The F test of group by four visits, or their `main` effect. Slopes have the SD `spread`."""
    subject, visit = np.indices((sum(sizes), 4)).reshape(2, -1)
    group = np.repeat([0, 1], sizes)[subject]
    slopes = spread * noise(rng, sum(sizes)) * (np.arange(SIZE) < share * SIZE)
    data = noise(rng, subject.size) + slopes[subject] * visit[:, None]
    data[group == 0] *= sd
    last = np.where(rng.random(sum(sizes)) < dropout, rng.integers(1, 3, sum(sizes)), 3)
    kept = visit <= last[subject]
    times = np.eye(4)[visit, 1:]
    design = np.hstack([times * group[:, None], times, np.eye(sum(sizes))[subject]])
    design = design[:, 3:] if main else design
    effect = (1 if main else group - group.mean()) * (visit - 1.5)
    tested = np.eye(design.shape[1])[:3]
    return Study(
        data[kept], effect[kept], design[kept], tested, {"blocks": subject[kept], "subjects": True}
    )


def row(design, noise, *sizes, **options):
    return lambda rng: design(rng, noise, sizes if len(sizes) > 1 else sizes[0], **options)


ROWS = {
    "4 v 30, normal": row(groups, normal, 4, 30),
    "15 v 45, SD 1.1 to 1": row(groups, normal, 15, 45, sd=1.1),
    "15 v 45, SD 1.5 to 1, smooth": row(groups, smooth, 15, 45, sd=1.5),
    "15 v 15, SD 3 to 1": row(groups, normal, 15, 15, sd=3),
    "4 v 30, SD 1.5 to 1": row(groups, normal, 4, 30, sd=1.5),
    "F, 8 v 12 v 20, SD 1.5 to 1": row(groups, normal, 8, 12, 20, sd=1.5),
    "15 v 45, SD 3 to 1 in 1% of elements": row(groups, normal, 15, 45, sd=3, share=0.01),
    "15 v 15, each noisier in half": row(groups, normal, 15, 15, sd=2, share=0.5, other_sd=2),
    "slope, SD = exp(0.5 x) in 10%": row(slope, normal, 60, growth=0.5, share=0.1),
    "15 v 45, skewness 1, SD 1.5 to 1": row(groups, skewed(1), 15, 45, sd=1.5),
    "4 v 30, t(5) errors": row(groups, heavy, 4, 30),
    "lognormal score, t(5) errors": row(slope, heavy, 30, skew=True),
    "mean of 20, uniform errors": row(mean, uniform, 20),
    "variance groups, 3 v 17, SD 3 to 1": row(groups, normal, 3, 17, sd=3, welch=True),
    "variance groups, F, SD 2 to 1": row(groups, normal, 6, 12, 20, sd=2, welch=True),
    "visits, spherical": row(visits, normal, 15, 15),
    "visits, slopes differ, smooth": row(visits, smooth, 15, 15, spread=1),
    "visits, slopes differ in 2%": row(visits, normal, 15, 15, spread=1, share=0.02),
    "visits, slopes differ, dropout": row(visits, normal, 15, 15, spread=1, dropout=0.4),
    "visits, 8 v 22, SD 2 to 1": row(visits, normal, 8, 22, spread=1, sd=2),
    "visits alone, skewness 1 or -1": row(visits, mirrored, 15, 15, spread=1, main=True),
    "wager30, a slope": row(slope, wager30, 30),
    "wager30, SD 2 to 1 in 10%": row(groups, wager30, 8, 22, sd=2, share=0.1),
    "1 column, 4 v 30": row(groups, columns(1), 4, 30),
    "1 column, 4 v 30, SD 1.5 to 1": row(groups, columns(1), 4, 30, sd=1.5),
    "3 columns, 4 v 30, SD 2 to 1": row(groups, columns(3), 4, 30, sd=2),
    "5 correlated columns, 4 v 30, SD 1.5 to 1": row(groups, columns(5, 0.6), 4, 30, sd=1.5),
    "1 column, 15 v 45, SD 1.5 to 1": row(groups, columns(1), 15, 45, sd=1.5),
}
QUICK = (
    "4 v 30, SD 1.5 to 1",
    "variance groups, 3 v 17, SD 3 to 1",
    "visits, slopes differ, smooth",
)


def survivors(study: Study, data: np.ndarray, has_field: bool) -> tuple[Any, Any, list[Fact]]:
    """What the textbook finds, what `correct` finds (None if it refuses), and its adjustments.

    These are the steps of `correct` without its reading and its result, which take far longer.
    """
    weights, count = np.atleast_2d(study.contrast), data.shape[1]
    space = SLICE if has_field else Columns(np.ones(count, bool), np.arange(count))
    model = LinearModel(
        Analysed(space, ("noise",)),
        lambda start, stop: data[:, start:stop].copy(),
        None,
        [Contrast("c", weights, "t" if len(weights) == 1 else "F", "")],
        Exchangeability(study.design, **study.options),
    )
    region = measure_region(space, space, model)
    search = Search(slice(None), region, "two-sided", ALPHA)
    textbook = Tests(model.estimate(0), "two-sided")
    found = textbook.height >= search.threshold(textbook)
    try:
        tests, facts = valid_tests(*model.independent(0), search)
    except fb.NoParametricTest:
        return found, None, []
    return found, tests.height >= search.threshold(tests), facts


def tally(name: str, runs: int) -> Counter:
    counts: Counter = Counter()
    for run in range(runs):
        study = ROWS[name](np.random.default_rng([run, *name.encode()]))
        textbook, found, facts = survivors(study, study.data, "smooth" in name)
        counts.update(textbook=textbook.any().item(), refused=found is None)
        if found is None:
            continue
        counts.update(errors=found.any().item(), adjusted=bool(facts))
        if run % 10 == 0:
            data, effect = study.data.copy(), study.effect / np.linalg.norm(study.effect)
            # It lies in the last elements, and any local change of variance in the first.
            planted = slice(-data.shape[1] // 16, None)
            height = PLANTED_T if data.shape[1] == SIZE else PLANTED_T_OF_FEW
            data[:, planted] += height * np.outer(effect, data[:, planted].std(axis=0))
            textbook, found, _ = survivors(study, data, "smooth" in name)
            power = 0 if found is None else found[planted].mean()
            counts.update(planted=1, power=power, textbook_power=textbook[planted].mean())
    return counts


def _names(words: str = "") -> list[str]:
    return [name for name in ROWS if words in name and (reference_data() or "wager" not in name)]


def rates(quick: bool) -> Iterator[Rate]:
    runs = 40 if quick else 2000
    for name in QUICK if quick else _names():
        counts = tally(name, runs)
        power = counts["power"] / max(counts["planted"], 1)
        yield Rate("correct p_fwe_peak", name, counts["errors"], runs, power)


def _cells(name: str, runs: int) -> list[str]:
    counts = tally(name, runs)
    low, high = stats.binomtest(counts["errors"], runs).proportion_ci(method="wilson")
    powers = [100 * counts[key] / max(counts["planted"], 1) for key in ("power", "textbook_power")]
    return [
        name,
        f"{100 * counts['textbook'] / runs:.1f}",
        f"{100 * counts['errors'] / runs:.1f} ({100 * low:.1f} to {100 * high:.1f})",
        *(f"{100 * counts[key] / runs:.0f}" for key in ("adjusted", "refused")),
        "{:.0f} ({:.0f})".format(*powers) if counts["planted"] else "",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="?", default="")
    parser.add_argument("--runs", type=int, default=2000)
    asked = parser.parse_args()
    header = ["Study", "Textbook", "`correct`", "Adjusted", "Refused", "Power (textbook's)"]
    with single_threaded_blas():
        print_table(header, (_cells(name, asked.runs) for name in _names(asked.words)))


if __name__ == "__main__":
    main()
