"""How a result variable is declared."""

from dataclasses import dataclass

MAP = ("contrast", "element")
NULL = ("contrast", "resample")
EACH = ("contrast",)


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
