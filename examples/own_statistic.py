"""Family-wise p-values for a statistic of your own: here, differences of medians."""

import numpy as np

from fwerbayes.resampling import max_statistic_test

rng = np.random.default_rng(0)
treated, untreated = rng.standard_t(3, (2, 30, 8))
treated[:, 0] += 2


def median_difference(x, y):
    return np.median(x, axis=0) - np.median(y, axis=0)


result = max_statistic_test((treated, untreated), median_difference, n_resamples=2000)
for column, (difference, p) in enumerate(zip(result.statistic, result.pvalue, strict=True)):
    print(f"column {column}: difference {difference:+.2f}, family-wise p {p:.4f}")
