"""The variables of the package's own methods."""

from typing import Any

from fwerbayes.results.variable import EACH, MAP, NULL, SAMPLES, Variable, max_statistic_variables

_BH = "Benjamini and Hochberg, 1995"


def _adjusted(
    name: str, threshold: str, how: str, label: str = "", **details: Any
) -> dict[str, Variable]:
    """A correction that is shown for comparison, and its threshold."""
    return {
        name: Variable(MAP, f"{how} adjusted p", label, threshold, familywise=False, **details),
        threshold: Variable(EACH, f"the statistic from which {name} is at most alpha"),
    }


def _effect(meaning: str, in_table: str = "peak") -> Variable:
    return Variable(MAP, meaning, in_table=in_table, in_data_units=True)


_SHARED = {
    "stat": Variable(MAP, "the test statistic", in_table="peak"),
    "z": Variable(MAP, "the z score with the same parametric p", in_table="peak"),
    "effect": _effect("the estimate, in the data's units; for F, the root mean square of its fit"),
    "standard_error": _effect("the estimate's standard error"),
    "cohens_d": Variable(MAP, "the estimate / the subjects' standard deviation", in_table="peak"),
    "n": Variable(MAP, "the number of observations that have data", in_table="peak"),
    "df": Variable(MAP, "the statistic's degrees of freedom", in_table="peak"),
    "between_variance": Variable(MAP, "the variance between subjects, by REML"),
    "cluster": Variable(MAP, "the number of the cluster at the forming threshold; 0 for none"),
    "cluster_threshold": Variable(
        EACH, "the statistic at which clusters form", "Cluster-forming threshold"
    ),
    "p_uncorrected": Variable(MAP, "p of the statistic, not corrected", in_table="peak"),
    **_adjusted(
        "p_fdr_bh",
        "threshold_fdr_bh",
        "Benjamini-Hochberg",
        "FDR (Benjamini-Hochberg)",
        in_table="peak",
        method="Uncorrected p-values were adjusted for the false discovery rate over {nouns}",
        references=(_BH,),
    ),
}

_PERMUTATION = {
    **max_statistic_variables(
        "voxel",
        "statistic",
        "Voxel FWE",
        measure="stat",
        priority=1,
        method="{noun}-wise p-values came from each shuffle's largest statistic",
        references=("Nichols and Holmes, 2002",),
    ),
    **max_statistic_variables(
        "extent",
        "cluster extent",
        "Cluster extent FWE",
        in_table="cluster",
        method="Cluster extent was compared with each shuffle's largest",
        references=("Bullmore et al., 1999",),
    ),
    "extent": Variable(MAP, "the cluster extent"),
    **max_statistic_variables(
        "mass",
        "cluster mass",
        "Cluster mass FWE",
        priority=2,
        in_table="cluster",
        method="Cluster mass, the sum of the statistic's size over a cluster, was compared with "
        "each shuffle's largest",
        references=("Bullmore et al., 1999",),
    ),
    **max_statistic_variables(
        "tfce",
        "TFCE score",
        "TFCE FWE",
        priority=3,
        method="Threshold-free cluster enhancement (TFCE) scores were compared with each "
        "shuffle's largest",
        references=("Smith and Nichols, 2009",),
    ),
    "p_uncorrected_tfce": Variable(MAP, "p of the TFCE score, not corrected"),
    "tfce_step_size": Variable(EACH, "the height of a step, if TFCE was summed", "TFCE step"),
}

_CLASSICAL = {
    "p_fwe_peak": Variable(
        MAP,
        "the smaller of p_fwe_rft and p_fwe_bonferroni",
        "Peak FWE",
        "threshold_peak",
        priority=1,
        in_table="peak",
    ),
    "threshold_peak": Variable(EACH, "the statistic from which p_fwe_peak is at most alpha"),
    **_adjusted(
        "p_fwe_rft",
        "threshold_rft",
        "random field",
        "Random field FWE",
        method="Random field theory gave p-values for the height of peaks",
        references=("Worsley et al., 1996",),
    ),
    **_adjusted(
        "p_fwe_bonferroni",
        "threshold_bonferroni",
        "Bonferroni",
        "Bonferroni FWE",
        method="Bonferroni's correction multiplied each p-value by the number of {nouns}",
        references=("Dunn, 1961",),
    ),
    **_adjusted("p_fwe_sidak", "threshold_sidak", "Sidak"),
    **_adjusted(
        "p_fwe_holm",
        "threshold_holm",
        "Holm",
        "Holm FWE",
        method="Holm's step-down correction is given for comparison",
        references=("Holm, 1979",),
    ),
    **_adjusted(
        "p_fdr_by",
        "threshold_fdr_by",
        "Benjamini-Yekutieli",
        "FDR (Benjamini-Yekutieli)",
        method="The false discovery rate was also controlled under any dependence",
        references=("Benjamini and Yekutieli, 2001",),
    ),
    "fwhm": Variable(("contrast", "axis"), "the noise's smoothness in mm", "FWHM (mm)"),
    "resels": Variable(("contrast", "dimension"), "the resel counts R0 to R3", "Resels"),
    "n_surviving": Variable(
        MAP, "how many of the cluster's elements survive by p_fwe_peak", in_table="cluster"
    ),
    "true_discovery_share": Variable(
        MAP,
        "a lower bound on the share of the cluster's elements that have an effect",
        in_table="cluster",
        method="The share of truly active {nouns} in each cluster was bounded from below, with "
        "joint confidence {level}, by all-resolutions inference",
        references=("Rosenblatt et al., 2018",),
    ),
    "p_uncorrected_cluster": Variable(
        MAP, "random field p of the cluster's extent, not corrected", in_table="cluster"
    ),
    "p_fwe_cluster": Variable(
        MAP,
        "random field family-wise p of the cluster's extent",
        "Cluster extent FWE",
        familywise=False,
        in_table="cluster",
        method="Cluster-level and set-level p-values came from random field theory",
        references=("Friston et al., 1994", "Friston et al., 1996"),
    ),
    "p_fdr_cluster": Variable(
        MAP,
        "Benjamini-Hochberg adjusted p of the cluster's extent, among the clusters",
        "Cluster extent FDR",
        familywise=False,
        in_table="cluster",
        method="The topological false discovery rate was controlled over clusters and over peaks",
        references=("Chumbley et al., 2010",),
    ),
    "p_fdr_peak": Variable(
        MAP,
        "Benjamini-Hochberg adjusted p of a local maximum, among those in clusters; 1 elsewhere",
        in_table="peak",
    ),
    "p_set": Variable(EACH, "random field p of the number of clusters", "Set-level p"),
}

_BAYES = {
    "p_fwe_moderated": Variable(
        MAP,
        "family-wise p of the t statistic with a moderated variance",
        "Moderated t FWE",
        measure="moderated_t",
        null="null_moderated",
        priority=3,
        in_table="peak",
        method="Family-wise p-values, with strong control, came from each shuffle's largest "
        "moderated t, with step-down; variances were shrunk towards a local prior that was "
        "refitted to each shuffle, and a {noun} survived at {alpha}",
        references=("Smyth, 2004", "Nichols and Holmes, 2002", "Westfall and Young, 1993"),
    ),
    "moderated_t": Variable(
        MAP, "the t statistic with moderated variances and weighted subjects", in_table="peak"
    ),
    "null_moderated": Variable(NULL, "each shuffle's largest moderated t"),
    "p_fdr_moderated": Variable(
        MAP, "Benjamini-Hochberg adjusted p of the moderated estimate, among the shuffled errors"
    ),
    "prob_any": Variable(
        EACH, "the smaller of prob_any_model and 1 - p_beyond_h", "P(any effect above h)"
    ),
    "p_beyond_h": Variable(EACH, "p of the hypothesis that no effect exceeds h"),
    "prob_any_model": Variable(
        EACH,
        "the posterior probability that any effect exceeds h",
        "P(any effect above h), the model's own",
    ),
    "p_family_null": Variable(EACH, "p of the hypothesis of no effect anywhere", "Family null p"),
    "max_quantiles": Variable(
        ("contrast", "quantile"),
        "the largest effect: the ends of a 1 - alpha interval, and an estimate between them",
        "Largest effect (low, estimate, high)",
        in_data_units=True,
    ),
    "max_samples": Variable(SAMPLES, "the model's own draws of the largest effect"),
    "max_samples_standardised": Variable(
        SAMPLES, "the model's own draws of the largest effect / noise_sd"
    ),
    "null_max": Variable(NULL, "each shuffle's largest estimate / noise_sd; the observed is first"),
    "prior_mean": Variable(EACH, "the centre of the prior"),
    "prior_sd": Variable(EACH, "the fitted prior's standard deviation at a typical element"),
    "posterior_mean": _effect("the shrunken effect"),
    "posterior_sd": _effect("the effect's posterior standard deviation"),
    "posterior_lower": _effect(
        "the lower end of a 1 - alpha interval; away from peaks, the model's own"
    ),
    "posterior_upper": _effect(
        "the upper end of a 1 - alpha interval; away from peaks, the model's own"
    ),
    "band_lower": _effect("the lower edge of a 1 - alpha band that covers all effects at once", ""),
    "band_upper": _effect("the upper edge of a 1 - alpha band that covers all effects at once", ""),
    "noise_sd": _effect("the standard error that the prior uses: pooled or moderated", ""),
    "h": _effect("the smallest effect of interest, in the data's units", ""),
    "region": Variable(MAP, "where the maximum is taken and claims are made"),
    "credible_set": Variable(
        MAP,
        "elements that all exceed h with joint probability 1 - alpha",
        "Joint credible set",
        rule="joint probability >= {level} where the band is beyond h",
        priority=1,
        method="The joint credible set is the largest set whose effects all exceed h with joint "
        "posterior probability {level}, among the {nouns} whose simultaneous band lies beyond h",
        references=("Bolin and Lindgren, 2015",),
    ),
    "ppm": Variable(
        MAP,
        "the posterior probability that the effect exceeds h",
        "Posterior probability map",
        in_table="peak",
        decided_by="ppm_set",
        rule="ppm >= {level} if p_beyond_h <= {alpha}",
        method="In the posterior probability map (ppm), a {noun} survived if its effect exceeded "
        "h with a probability of at least {level}, provided that the shuffles rejected the "
        "hypothesis that no effect exceeds h",
        references=("Friston and Penny, 2003",),
    ),
    "lfsr": Variable(
        MAP,
        "the local false sign rate: the posterior probability that the effect's sign is wrong",
        "Sign FDR (lfsr and shuffles)",
        familywise=False,
        in_table="peak",
        background=1.0,
        decided_by="lfsr_set",
        rule="mean lfsr <= {alpha} where p_fdr_moderated <= {alpha}",
        method="By the local false sign rate (lfsr), a {noun} survived if it was in the largest "
        "set with a mean lfsr of at most {alpha}, among those whose moderated estimate passed a "
        "false discovery rate of {alpha} by the shuffles",
        references=("Stephens, 2017", _BH),
    ),
    "p_calibrated": Variable(
        MAP,
        "p of the element's evidence among the shuffles' strongest",
        "Calibrated p (weak control)",
        priority=2,
        in_table="peak",
        decided_by="calibrated_set",
        method="A {noun}'s calibrated p ranks its evidence among each shuffle's strongest; it "
        "survived at {alpha} with weak control",
        references=("Nichols and Holmes, 2002",),
    ),
    "ppm_set": Variable(MAP, "what survives with a ppm of at least 1 - alpha"),
    "lfsr_set": Variable(MAP, "what survives with a mean lfsr of at most alpha"),
    "calibrated_set": Variable(MAP, "what survives with a p_calibrated of at most alpha"),
}

VARIABLES: dict[str, Variable] = {**_SHARED, **_PERMUTATION, **_CLASSICAL, **_BAYES}
