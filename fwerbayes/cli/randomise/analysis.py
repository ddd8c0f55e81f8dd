"""One run of randomise: a fit for each test, and a `permute` for each way of forming clusters."""

from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import click
import numpy as np

from fwerbayes.cli.options import Given, run_keywords
from fwerbayes.cli.randomise.inputs import Plan, Test, read_data
from fwerbayes.cli.randomise.outputs import Outputs
from fwerbayes.errors import InputError, ShardFinished, check_choice, check_positive
from fwerbayes.fitting import fit
from fwerbayes.io import Observations
from fwerbayes.models import Model
from fwerbayes.permutation import permute
from fwerbayes.resampling import MAX_RESAMPLES, Draws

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


def _tfce_keywords(given: Given) -> Given:
    flat, step = given["tfce_2d"], given["tfce_d"]
    keywords: Given = {"tfce_step_size": step} if step else {"tfce_steps": 100}
    keywords["tfce_h"] = 2 if given["tfce_h"] is None else given["tfce_h"]
    keywords["tfce_e"] = (1 if flat else 0.5) if given["tfce_e"] is None else given["tfce_e"]
    keywords["connectivity"] = int(given["tfce_c"] or (26 if flat else 6))
    return keywords


def _passes(given: Given, test: Test) -> Iterator[tuple[list[str], Given]]:
    """The measures that each call of `permute` gives, with its keywords."""
    first = ["voxel"] * given["voxel"] + ["tfce"] * (given["tfce"] or given["tfce_2d"])
    by_threshold: dict[float, list[str]] = {}
    for measure in ("extent", "mass"):
        if threshold := given[f"{test.letter}_{measure}"]:
            by_threshold.setdefault(threshold, []).append(measure)
    if first:
        statistics = first + ["uncorrected"] * given["uncorrected"]
        yield first, {"statistics": statistics, **_tfce_keywords(given)}
    for threshold, measures in by_threshold.items():
        yield (
            measures,
            {"statistics": "cluster", "cluster_threshold": threshold, "connectivity": 26},
        )
    if not first and not by_threshold:
        yield [], {"statistics": "voxel", "n_resamples": 1}


def _fit(data: Observations | np.ndarray, plan: Plan, contrasts: dict[str, np.ndarray]) -> Model:
    whole = None if plan.blocks is None else plan.whole_blocks
    return fit(data, plan.design, contrasts, blocks=plan.blocks, whole_blocks=whole)


def _shuffles(plan: Plan, test: Test, model: Model, count: int, seed: int) -> tuple[Draws, object]:
    """The draws, and how to ask `permute` for them. FSL tells fewer of them apart than it does."""
    scheme = plan.scheme(test)
    how = "flip" if scheme.flips else "permute"
    own, fsl = Draws(model.shuffles([0], how).scheme, count, seed), Draws(scheme, count, seed)
    return (fsl, fsl.between(0, count)) if fsl.exhaustive and not own.exhaustive else (own, how)


def _run_test(
    given: Given, plan: Plan, test: Test, data: Observations, run: Given, outputs: Outputs
) -> None:
    model, count = (
        _fit(data, plan, {test.name: test.weights}),
        _n_shuffles(plan, test, given["count"]),
    )
    draws, shuffle = _shuffles(plan, test, model, count, run.get("rng", 0))
    shared = {"n_resamples": count, "shuffle": shuffle, "alternative": "greater", **run}
    shared["variance_smoothing"] = given["smoothing"] if test.letter == "t" else None
    wanted = {name: given[name] for name in ("raw", "nulls", "uncorrected")}
    for number, (measures, keywords) in enumerate(_passes(given, test), 1):
        if "checkpoint" in run:
            shared["checkpoint"] = Path(run["checkpoint"], f"{test.name}-{number}")
        with suppress(ShardFinished):  # A shard does its part of every pass.
            result = permute(model, **{**shared, **keywords})
            outputs.add_image(test.name, result.space, result.values("stat"))
            for measure in measures:
                outputs.add_measure(result, measure, **wanted)
    if given["shuffles"]:
        rows = draws.between(0, count)
        outputs.add_text(f"perm_{test.name}", rows if plan.scheme(test).flips else rows + 1)


def _add_glm(data: Observations, plan: Plan, outputs: Outputs) -> None:
    """A volume for each regressor or t contrast."""
    inverse = np.linalg.pinv(plan.design)
    # Unlike the rows of the identity, these can be estimated in a design of any rank.
    regressors = (inverse @ plan.design)[: plan.n_regressors]
    used = np.flatnonzero(plan.design[:, : plan.n_regressors].any(axis=0))
    rows = [*plan.t_rows, *regressors[used]]
    model = _fit(data, plan, {str(number): row for number, row in enumerate(rows)})
    estimates, space = [model.estimate(i) for i in range(len(rows))], model.study.space
    effects = np.array([estimate.effect for estimate in estimates]).T
    variances = np.array([estimate.standard_error for estimate in estimates[: -used.size]]).T ** 2
    parameters = np.zeros((space.n_elements, plan.n_regressors))
    parameters[:, used] = effects[:, -used.size :]
    outputs.add_image("glm_pe", space, parameters)
    outputs.add_image("glm_cope", space, effects[:, : -used.size])
    outputs.add_image("glm_varcope", space, variances)
    outputs.add_image("glm_sigmasqr", space, variances[:, 0] / np.sum((rows[0] @ inverse) ** 2))


def _check_tests(plan: Plan, asked: int) -> None:
    """Refuse a bad contrast before the first one has run for an hour."""
    probe = np.random.default_rng(0).normal(size=(plan.n, 1))
    model = _fit(probe, plan, {test.name: test.weights for test in plan.tests})
    for position, test in enumerate(plan.tests):
        _n_shuffles(plan, test, asked)
        model.shuffles([position], "flip" if plan.scheme(test).flips else "permute")


def analyse(given: Given) -> None:
    _check_numbers(given)
    plan = Plan(given)
    if given["only_count"]:
        click.echo("\n".join(_count_line(plan, test) for test in plan.tests))
        return
    _check_tests(plan, given["count"])
    outputs, data = Outputs(given["root"]), read_data(given)
    say = (lambda text: None) if given["quiet"] else click.echo
    with run_keywords(given) as run:
        run = {**run, "progress": False} if given["quiet"] else run
        for test in plan.tests:
            say(f"{_count_line(plan, test)}; doing {_n_shuffles(plan, test, given['count'])}")
            _run_test(given, plan, test, data, run, outputs)
    if "shard" in run:
        say(f"Shard {run['shard']} is saved. When all are done, run again without --shard.")
        return
    if given["glm"]:
        _add_glm(data, plan, outputs)
    say(f"Wrote {outputs.write()} outputs that start with {given['root']}_")
