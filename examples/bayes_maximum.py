"""Figure 1 of Chumbley and Stephan, "A Bayesian take on the family-wise error rate".

With no effect, the classical maximum lies beyond h and the posterior maximum below it. With real
effects the shrinkage lifts. The last panel adds voxels: one maximum grows, the other contracts.
"""

import matplotlib.pyplot as plt
import numpy as np

import fwerbayes as fb
from fwerbayes.reporting.maximum import plot_maximum

N_OBSERVATIONS = 20
rng = np.random.default_rng(1)
figure, (null, signal, growth) = plt.subplots(3, figsize=(7, 9), layout="constrained")


def analyse(effects, **options):
    data = effects + rng.normal(size=(N_OBSERVATIONS, effects.size))
    return fb.posterior(fb.fit(data), alternative="greater", **options)


panels = {
    "100 voxels, no effect": (null, np.zeros(100)),
    "100 voxels, effects with precision 1/10": (signal, rng.normal(0, np.sqrt(10), 100)),
}
for title, (ax, effects) in panels.items():
    # Uncalibrated, as in the paper: the classical maximum is then that of independent noise.
    result = analyse(effects, prior="gaussian", calibrate=False)
    plot_maximum(result, ax=ax).set_title(title)
    print(f"{title}: P(max > h) = {result.values('prob_any_model'):.3f}")

# The hierarchical prior, because the paper's estimate of the prior's variance is often exactly 0.
sizes, classical, bayesian = (100, 1000, 10_000, 50_000), [], []
for size in sizes:
    results = [analyse(np.zeros(size), prior="hierarchical", calibrate=False) for _ in range(3)]
    classical.append(np.mean([each.values("effect").max() for each in results]))
    bayesian.append(np.mean([each.values("max_samples") for each in results]))
    print(f"{size:>6} voxels: largest estimate {classical[-1]:.2f}, posterior {bayesian[-1]:.2f}")
growth.semilogx(sizes, classical, "o-", color="#d55e00", label="Largest estimate")
growth.semilogx(
    sizes, bayesian, "o-", color="#009e73", label="Posterior mean of the largest effect"
)
growth.axhline(results[0].values("h")[0], color="black", linewidth=1.2, label="h")
growth.set(title="No effect, more voxels", xlabel="Voxels", ylabel="Effect", ylim=0)
growth.legend(frameon=False)
figure.savefig("bayes_maximum.png", dpi=120)
