"""The variables of an empirical-Bayes result."""

from fwerbayes.results.declaration import EACH, MAP, NULL, Variable

_SAMPLES = ("contrast", "sample")

BAYES = {
    "prob_any": Variable(
        EACH, "the smaller of prob_any_model and 1 - p_family_null", "P(any effect above h)"
    ),
    "prob_any_model": Variable(
        EACH,
        "the posterior probability that any effect exceeds h",
        "P(any effect above h), uncalibrated",
    ),
    "p_family_null": Variable(EACH, "p of the hypothesis of no effect anywhere", "Family null p"),
    "max_quantiles": Variable(
        ("contrast", "quantile"),
        "the quantiles alpha / 2, 0.5 and 1 - alpha / 2 of the largest effect",
        "Largest effect (low, median, high)",
    ),
    "max_samples": Variable(_SAMPLES, "posterior draws of the largest effect, in the data's units"),
    "max_samples_standardised": Variable(
        _SAMPLES, "posterior draws of the largest effect / noise_sd"
    ),
    "null_max": Variable(NULL, "each shuffle's largest estimate / noise_sd; the observed is first"),
    "prior_mean": Variable(EACH, "the centre of the prior"),
    "prior_sd": Variable(EACH, "the fitted prior's standard deviation at a typical element"),
    "posterior_mean": Variable(MAP, "the shrunken effect", in_table="peak"),
    "posterior_sd": Variable(MAP, "the effect's posterior standard deviation", in_table="peak"),
    "posterior_lower": Variable(MAP, "the effect's posterior quantile alpha / 2", in_table="peak"),
    "posterior_upper": Variable(
        MAP, "the effect's posterior quantile 1 - alpha / 2", in_table="peak"
    ),
    "noise_sd": Variable(MAP, "the standard error that the prior uses: pooled or moderated"),
    "h": Variable(MAP, "the smallest effect of interest, in the data's units"),
    "region": Variable(MAP, "where the maximum is taken and claims are made"),
    "credible_set": Variable(
        MAP, "elements that all exceed h with joint probability 1 - alpha", "Joint credible set"
    ),
    "ppm": Variable(
        MAP,
        "the posterior probability that the effect exceeds h",
        "Posterior probability map",
        in_table="peak",
        decided_by="ppm_set",
    ),
    "lfsr": Variable(
        MAP,
        "the local false sign rate",
        "Bayesian FDR of the sign",
        decisive=False,
        in_table="peak",
        background=1.0,
        decided_by="lfsr_set",
    ),
    "p_calibrated": Variable(
        MAP,
        "p of the element's evidence among the shuffles' strongest",
        "Calibrated p (weak control)",
        in_table="least",
        decided_by="calibrated_set",
    ),
    "ppm_set": Variable(MAP, "what survives with a ppm of at least 1 - alpha"),
    "lfsr_set": Variable(MAP, "what survives with a mean lfsr of at most alpha"),
    "calibrated_set": Variable(MAP, "what survives with a p_calibrated of at most alpha"),
}
