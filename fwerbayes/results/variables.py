"""The one table that declares every result variable."""

from dataclasses import dataclass

MAP = ("contrast", "element")
NULL = ("contrast", "resample")
EACH = ("contrast",)
SAMPLES = ("contrast", "sample")


@dataclass(frozen=True)
class Variable:
    """`dims` starts with "contrast". A name that starts with p_ holds p-values.

    label: a short name. A map with a label is a decision: its elements survive where a p-value is
        at most alpha, or where any other map is not 0. A number with a label is in the summary.
    decided_by: a map of 0 and 1 that says what survives, in place of this map's own values.
    threshold: the variable that holds the decision's threshold.
    decisive: false for a decision that is shown, but does not define the default clusters.
    in_table: a column of the cluster table: "peak" takes the value at the cluster's peak, "least"
        its smallest value, and "cluster" a value that belongs to the clusters of `cluster`.
    background: what the map holds outside the mask, if not 1 for p-values and 0 for the rest.
    """

    dims: tuple[str, ...]
    meaning: str
    label: str = ""
    threshold: str = ""
    decisive: bool = True
    in_table: str = ""
    background: float | None = None
    decided_by: str = ""


_SHARED = {
    "stat": Variable(MAP, "the test statistic", in_table="peak"),
    "effect": Variable(MAP, "the estimate, in the data's units", in_table="peak"),
    "cluster": Variable(MAP, "the number of the element's cluster; 0 for none"),
    "cluster_threshold": Variable(
        EACH, "the statistic at which clusters form", "Cluster-forming threshold"
    ),
    "p_uncorrected": Variable(MAP, "p of the statistic, not corrected", in_table="peak"),
    "p_fdr_bh": Variable(
        MAP,
        "Benjamini-Hochberg adjusted p",
        "FDR (Benjamini-Hochberg)",
        "threshold_fdr_bh",
        decisive=False,
        in_table="least",
    ),
    "threshold_fdr_bh": Variable(EACH, "the statistic from which p_fdr_bh is at most alpha"),
}

_PERMUTATION = {
    "p_fwe_voxel": Variable(
        MAP, "family-wise p of the statistic", "Voxel FWE", "threshold_voxel", in_table="least"
    ),
    "p_fwe_extent": Variable(
        MAP,
        "family-wise p of the cluster's extent",
        "Cluster extent FWE",
        "threshold_extent",
        in_table="cluster",
    ),
    "p_fwe_mass": Variable(
        MAP,
        "family-wise p of the cluster's mass",
        "Cluster mass FWE",
        "threshold_mass",
        in_table="cluster",
    ),
    "p_fwe_tfce": Variable(
        MAP, "family-wise p of the TFCE score", "TFCE FWE", "threshold_tfce", in_table="least"
    ),
    "p_uncorrected_tfce": Variable(MAP, "p of the TFCE score, not corrected"),
    "tfce": Variable(MAP, "the TFCE score, with the statistic's sign", in_table="peak"),
    "tfce_step_size": Variable(EACH, "the height of a step, if TFCE was summed", "TFCE step"),
    "extent": Variable(MAP, "the size of the element's cluster"),
    "mass": Variable(MAP, "the sum of |statistic| over the element's cluster", in_table="cluster"),
    "null_voxel": Variable(NULL, "each shuffle's largest statistic; the observed one is first"),
    "null_extent": Variable(NULL, "each shuffle's largest cluster extent"),
    "null_mass": Variable(NULL, "each shuffle's largest cluster mass"),
    "null_tfce": Variable(NULL, "each shuffle's largest TFCE score"),
    "threshold_voxel": Variable(EACH, "a statistic above this has p_fwe_voxel at most alpha"),
    "threshold_extent": Variable(EACH, "an extent above this has p_fwe_extent at most alpha"),
    "threshold_mass": Variable(EACH, "a mass above this has p_fwe_mass at most alpha"),
    "threshold_tfce": Variable(EACH, "a score above this has p_fwe_tfce at most alpha"),
}


def _adjusted(name: str, threshold: str, method: str, label: str = "") -> dict[str, Variable]:
    """A map that is shown beside p_fwe_peak, which alone decides, and its threshold."""
    return {
        name: Variable(MAP, f"{method} adjusted p", label, threshold, decisive=False),
        threshold: Variable(EACH, f"the statistic from which {name} is at most alpha"),
    }


_CLASSICAL: dict[str, Variable] = {
    **_adjusted("p_fdr_by", "threshold_fdr_by", "Benjamini-Yekutieli", "FDR (Benjamini-Yekutieli)"),
    "p_fwe_peak": Variable(
        MAP,
        "the smaller of p_fwe_rft and p_fwe_bonferroni",
        "Peak FWE",
        "threshold_peak",
        in_table="least",
    ),
    "threshold_peak": Variable(EACH, "the statistic from which p_fwe_peak is at most alpha"),
    **_adjusted("p_fwe_rft", "threshold_rft", "random field", "Random field FWE"),
    **_adjusted("p_fwe_bonferroni", "threshold_bonferroni", "Bonferroni", "Bonferroni FWE"),
    **_adjusted("p_fwe_sidak", "threshold_sidak", "Sidak"),
    **_adjusted("p_fwe_holm", "threshold_holm", "Holm", "Holm FWE"),
    "fwhm": Variable(("contrast", "axis"), "the noise's smoothness in mm", "FWHM (mm)"),
    "resels": Variable(("contrast", "dimension"), "the resel counts R0 to R3", "Resels"),
    "n_surviving": Variable(
        MAP, "how many of the cluster's elements survive by p_fwe_peak", in_table="cluster"
    ),
    "true_discovery_share": Variable(
        MAP,
        "a lower bound on the share of the cluster's elements that have an effect",
        in_table="cluster",
    ),
    "p_uncorrected_cluster": Variable(
        MAP, "random field p of the cluster's extent, not corrected", in_table="cluster"
    ),
    "p_fwe_cluster": Variable(
        MAP,
        "random field family-wise p of the cluster's extent",
        "Cluster extent FWE",
        decisive=False,
        in_table="cluster",
    ),
    "p_fdr_cluster": Variable(
        MAP,
        "Benjamini-Hochberg adjusted p of the cluster's extent, among the clusters",
        "Cluster extent FDR",
        decisive=False,
        in_table="cluster",
    ),
    "p_fdr_peak": Variable(
        MAP,
        "Benjamini-Hochberg adjusted p of a local maximum, among those in clusters; 1 elsewhere",
        in_table="least",
    ),
    "p_set": Variable(EACH, "random field p of the number of clusters", "Set-level p"),
}


_BAYES = {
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
    "max_samples": Variable(SAMPLES, "posterior draws of the largest effect, in the data's units"),
    "max_samples_standardised": Variable(
        SAMPLES, "posterior draws of the largest effect / noise_sd"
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

VARIABLES: dict[str, Variable] = {**_SHARED, **_PERMUTATION, **_CLASSICAL, **_BAYES}


def is_p_value(name: str) -> bool:
    return name.startswith("p_")


def background_of(name: str) -> float:
    stated = VARIABLES[name].background
    return float(is_p_value(name)) if stated is None else stated
