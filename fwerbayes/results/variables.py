"""The one table that declares every result variable."""

from fwerbayes.results.declaration import EACH, MAP, NULL, Variable
from fwerbayes.results.variables_bayes import BAYES
from fwerbayes.results.variables_classical import CLASSICAL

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

VARIABLES: dict[str, Variable] = {**_SHARED, **_PERMUTATION, **CLASSICAL, **BAYES}


def is_p_value(name: str) -> bool:
    return name.startswith("p_")


def background_of(name: str) -> float:
    stated = VARIABLES[name].background
    return float(is_p_value(name)) if stated is None else stated
