"""All parity tests on the card, then its times on two studies, as one table."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

import fwerbayes as fb
from benchmarks.common import print_table, seconds
from fwerbayes.devices import select_device

# The call, its shuffles, the target in seconds on an H100, and the nulls to compare.
JOBS = {
    "voxel": (partial(fb.permute, statistics="voxel"), 100_000, 0.3, "null_voxel"),
    "cluster": (partial(fb.permute, statistics="cluster"), 10_000, 0.3, "null_mass"),
    "TFCE": (partial(fb.permute, statistics="tfce"), 10_000, 1.5, "null_tfce"),
    "Bayesian calibration": (fb.posterior, 1000, None, "null_max"),
}


def parity_row():
    tests = Path(__file__).parents[1] / "tests/gpu"
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
        tests,
        "-k",
        "card and not pretend",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        print(done.stdout, file=sys.stderr)
    verdict = "FAIL" if done.returncode else "pass"
    return ["parity tests", "", "", done.stdout.strip().split("\n")[-1], verdict]


def larger_study():
    """200 subjects, 70 against 130, with four covariates and eight sites."""
    study, rng = fb.simulate_study(200, effect=0), np.random.default_rng(0)
    sites = np.eye(8)[np.arange(200) % 8]
    design = np.column_stack([np.arange(200) < 70, rng.normal(size=(200, 4)), sites])
    return fb.fit(study.images, design, np.eye(13)[0], mask=study.mask)


def job_row(name, model, n_compared, allowance=1):
    call, count, target, null = JOBS[name]
    run = partial(call, model, progress=False)
    found, expected = (run(n_resamples=n_compared, device=d).values(null) for d in ("cuda", "cpu"))
    errors = np.abs(found - expected) / np.maximum(np.abs(expected), 1e-9)
    # A voxel within rounding of the forming threshold may change a few clusters.
    error = np.quantile(errors, 0.98 if name == "cluster" else 1)
    time = seconds(partial(run, n_resamples=count, device="cuda"), 2)
    verdict = "pass" if error <= 1e-4 else "FAIL"
    job = f"{count:,} {name} shuffles, {model.residuals.shape[1]} subjects"
    return [job, f"{time:.2f}", target * allowance if target else "", f"{error:.1e}", verdict]


def main(n_compared=200):
    try:
        print(f"Device: {select_device('cuda', 0)[0].name}.", end="\n\n")
    except fb.InputError as error:
        sys.exit(str(error))
    study = fb.simulate_study(50, effect=0)
    model = fb.fit(study.images, mask=study.mask)
    rows = [parity_row(), *(job_row(name, model, n_compared) for name in JOBS)]
    model = larger_study()
    rows += [job_row(name, model, n_compared, allowance=2) for name in JOBS]
    print_table(["Job", "Seconds", "Target on an H100", "Against the CPU", "Parity"], rows)
    sys.exit(any(row[-1] == "FAIL" for row in rows))


if __name__ == "__main__":
    main()
