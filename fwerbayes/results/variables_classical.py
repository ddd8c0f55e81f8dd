"""The variables of a classical result."""

from fwerbayes.results.declaration import EACH, MAP, Variable


def _adjusted(name: str, threshold: str, method: str, label: str = "") -> dict[str, Variable]:
    """A map that is shown beside p_fwe_peak, which alone decides, and its threshold."""
    return {
        name: Variable(MAP, f"{method} adjusted p", label, threshold, decisive=False),
        threshold: Variable(EACH, f"the statistic from which {name} is at most alpha"),
    }


CLASSICAL: dict[str, Variable] = {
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
