"""One run of randomise: one fit, and for each test one pass of shuffles."""

from collections.abc import Callable
from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np

from fwerbayes.design.partition import coefficient_weights
from fwerbayes.errors import InputError, check_choice, check_positive
from fwerbayes.fitting import fit
from fwerbayes.fsl.inputs import Given, Plan, Test, read_data
from fwerbayes.fsl.outputs import Outputs
from fwerbayes.models.elementwise.model import ElementModel
from fwerbayes.models.linear.model import LinearModel
from fwerbayes.permutation import Clusters, MapStatistic, Tfce, Voxel, permute
from fwerbayes.resampling import MAX_RESAMPLES, Draws, run_each

_NUISANCE = "freedman-lane"
_THRESHOLDS = {"t_extent": "-c", "t_mass": "-C", "f_extent": "-F", "f_mass": "-S"}


def _check_numbers(given: Given) -> None:
    for name, flag in {**_THRESHOLDS, "tfce_d": "--tfce_D"}.items():
        if given[name] is not None:
            check_positive(flag, given[name])
    if given["smoothing"]:
        check_positive("-v", given["smoothing"])
    if given["tfce_c"] is not None:
        check_choice("--tfce_C", given["tfce_c"], (6, 18, 26))


def _count_line(plan: Plan, test: Test) -> str:
    scheme = plan.scheme(test)
    count = scheme.n_distinct if scheme.n_distinct < 10**15 else f"{Decimal(scheme.n_distinct):.5e}"
    what = "sign-flips" if scheme.flips else "permutations"
    return f"{count} {what} required for exhaustive test of {test.letter}-test {test.number}"


def _n_shuffles(plan: Plan, test: Test, asked: int) -> int:
    distinct = plan.scheme(test).n_distinct
    if distinct == 1:
        raise InputError(
            f"No permutation that the blocks allow changes {test.letter}-test {test.number}. Move "
            "whole blocks with --permuteBlocks, or leave -e out if it lists variance groups."
        )
    count = min(asked or distinct, distinct)
    if count > MAX_RESAMPLES:
        raise InputError(f"{_count_line(plan, test)}. Give -n from 1 to {MAX_RESAMPLES:,}.")
    return count


def _tfce(given: Given) -> Tfce:
    stated = {"h": given["tfce_h"], "e": given["tfce_e"], "connectivity": given["tfce_c"]}
    keywords = {name: value for name, value in stated.items() if value is not None}
    if given["tfce_2d"]:
        keywords = {"h": 2, "e": 1, "connectivity": 26}
    keywords["connectivity"] = int(keywords.get("connectivity", 6))
    return Tfce(steps=None if given["tfce_d"] else 100, step_size=given["tfce_d"], **keywords)


def _statistics(given: Given, test: Test) -> dict[str, MapStatistic]:
    """Each measure that was asked for, in FSL's order, and the statistic that gives it."""
    found: dict[str, MapStatistic] = {"voxel": Voxel()} if given["voxel"] else {}
    thresholds = {measure: given[f"{test.letter}_{measure}"] for measure in ("extent", "mass")}
    for measure, threshold in thresholds.items():
        if threshold:
            alike = tuple(name for name in thresholds if thresholds[name] == threshold)
            found[measure] = Clusters(threshold=threshold, connectivity=26, measures=alike)
    return found | ({"tfce": _tfce(given)} if given["tfce"] or given["tfce_2d"] else {})


class _Analysis:
    """The model's contrasts are the tests, and then what --glm_output needs."""

    def __init__(self, given: Given, plan: Plan, run: Given, say: Callable[[str], None]) -> None:
        self.given, self.plan, self.run, self.say = given, plan, run, say
        self.counts = [_n_shuffles(plan, test, given["count"]) for test in plan.tests]
        self.outputs = Outputs(given["root"])
        contrasts = {test.name: test.weights for test in plan.tests}
        self.used = np.flatnonzero(plan.design[:, : plan.n_regressors].any(axis=0))
        if given["glm"]:
            rows = [*plan.t_rows, *coefficient_weights(plan.design)[self.used]]
            contrasts |= {
                f"row {number} of the contrasts": row for number, row in enumerate(rows, 1)
            }
        whole = None if plan.blocks is None else plan.whole_blocks
        data = read_data(given)
        voxelwise = {f"x{column + 1}": path for column, path in plan.voxelwise.items()}
        keywords: Given = {"blocks": plan.blocks, "whole_blocks": whole, "voxelwise": voxelwise}
        model = fit(
            data,
            plan.design,
            contrasts,
            zeros="data",
            subjects="none",
            screen=not given["no_screen"],
            **keywords,
        )
        assert isinstance(model, LinearModel | ElementModel)  # Only a formula gives any other.
        self.model = model
        # A test that cannot be shuffled is refused before the first one has run for an hour.
        self.kinds = ["flip" if plan.scheme(test).flips else "permute" for test in plan.tests]
        self.shufflings = [
            self.model.shuffles([i], how, _NUISANCE) for i, how in enumerate(self.kinds)
        ]

    def advise(self) -> None:
        """Say in one line where `permute` would have shuffled otherwise."""
        for position, (test, fsl) in enumerate(zip(self.plan.tests, self.shufflings, strict=True)):
            try:
                default = self.model.shuffles([position], alternative="greater").description
            except InputError:
                continue
            if default != fsl.description:
                self.say(
                    f"Note: FSL's {fsl.description} may give too many false positives for "
                    f"{test.letter}-test {test.number}; fwerbayes permute would use {default}."
                )
                return

    def test(self, position: int) -> None:
        given, test, count = self.given, self.plan.tests[position], self.counts[position]
        self.say(f"{_count_line(self.plan, test)}; doing {count}")
        run, seed, statistics = dict(self.run), self.run.get("rng", 0), _statistics(given, test)
        if "checkpoint" in run:
            run["checkpoint"] = Path(run["checkpoint"], test.name)
        # FSL tells fewer shuffles apart, so it can run out of them where `permute` would not.
        fsl = Draws(self.plan.scheme(test), count, seed)
        own = Draws(self.shufflings[position].scheme, count, seed)
        draws = fsl if fsl.exhaustive and not own.exhaustive else own
        chosen: list[str | MapStatistic] = [*dict.fromkeys(statistics.values())] or [Voxel()]
        result = permute(
            self.model.only(position),
            statistics=chosen + ["uncorrected"] * given["uncorrected"],
            n_resamples=count if statistics else 1,
            shuffle=fsl.between(0, count) if draws is fsl else self.kinds[position],
            nuisance=_NUISANCE,
            alternative="greater",
            variance_smoothing=given["smoothing"] if test.letter == "t" else None,
            **run,
        )
        self.outputs.add_image(test.name, result.space, result.values("stat"))
        wanted = {name: given[name] for name in ("raw", "nulls", "uncorrected")}
        for measure in statistics:
            name, critical = self.outputs.add_measure(result, measure, **wanted)
            self.say(f"Critical Value for: {given['root']}_{name} is: {critical:g}")
        if given["shuffles"]:
            rows = draws.between(0, count)
            self.outputs.add_text(f"perm_{test.name}", rows + (self.kinds[position] == "permute"))

    def add_glm(self) -> None:
        """A volume for each regressor or t contrast."""
        model, plan, space = self.model, self.plan, self.model.study.space
        estimates = [*map(model.estimate, range(len(plan.tests), len(model.contrasts)))]
        of_t, of_columns = estimates[: len(plan.t_rows)], estimates[len(plan.t_rows) :]
        parameters = np.zeros((plan.n_regressors, space.n_elements))
        parameters[self.used] = [estimate.effect for estimate in of_columns]
        images = {
            "pe": parameters,
            "cope": np.array([estimate.effect for estimate in of_t]),
            "varcope": np.array([estimate.standard_error for estimate in of_t]) ** 2,
            "sigmasqr": np.array([of_t[0].residual_sd]) ** 2,
        }
        for name, volumes in images.items():
            self.outputs.add_image(f"glm_{name}", space, volumes.T)


def randomise(given: Given, run: Given, echo: Callable[[str], None]) -> None:
    """`run` holds the keywords of whatever resamples, and `echo` prints a line."""
    _check_numbers(given)
    plan, say = Plan(given), (lambda line: None) if given["quiet"] else echo
    if given["only_count"]:
        return echo("\n".join(_count_line(plan, test) for test in plan.tests))
    analysis = _Analysis(given, plan, run, say)
    analysis.advise()
    run_each(partial(analysis.test, position) for position in range(len(plan.tests)))
    if given["glm"]:
        analysis.add_glm()
    say(f"Wrote {analysis.outputs.write()} outputs that start with {given['root']}_")
