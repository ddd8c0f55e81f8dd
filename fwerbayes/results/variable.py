"""How a result's variable is declared. Summaries, tables, files and reports need nothing more."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

MAP = ("contrast", "element")
NULL = ("contrast", "resample")
EACH = ("contrast",)
SAMPLES = ("contrast", "sample")


@dataclass(frozen=True)
class Variable:
    """The declaration of one variable. A name that starts with ``p_`` holds p-values.

    Parameters
    ----------
    dims : tuple of str
        The dimensions, starting with "contrast".
    meaning : str
        A phrase that says what it holds.
    label : str
        A short name. A number with a label is in the summary. A map with a label is a
        correction: elements survive where a p-value is at most alpha, or any other map is not 0.
    threshold, measure : str
        The variable that holds a correction's threshold, and the map that it applies to.
    null : str
        The variable that holds each shuffle's largest `measure`, with the observed one first.
    decided_by : str
        A map of 0 and 1 that says what survives, in place of this map's own values.
    rule : str
        What survives, in a few symbols, where no threshold says it. It may hold ``{alpha}`` and
        ``{level}``.
    familywise : bool
        False for a correction that is shown only for comparison.
    priority : int
        Of a result's corrections, the one with the highest priority decides what survives.
    in_table : str
        A column of the tables: "peak" for an element's own value, and "cluster" for one that
        belongs to the cluster that formed around it at the forming threshold.
    background : float, optional
        What a map holds outside the mask, if not 1 for p-values and 0 for the rest.
    in_data_units : bool
        Whether it is measured in the units of the effect.
    method : str
        A sentence for the methods paragraph, without its full stop. It may hold ``{alpha}``,
        ``{level}`` (1 - alpha), ``{noun}`` and ``{nouns}``.
    references : tuple of str
        What that sentence cites: keys of `fwerbayes.reporting.references`, or whole citations.
    """

    dims: tuple[str, ...]
    meaning: str
    label: str = ""
    threshold: str = ""
    measure: str = "stat"
    null: str = ""
    decided_by: str = ""
    familywise: bool = True
    priority: int = 0
    in_table: str = ""
    background: float | None = None
    in_data_units: bool = False
    method: str = ""
    references: tuple[str, ...] = ()
    rule: str = ""

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """From JSON, which has lists for tuples and may lack the newer fields."""
        known = {field.name: record[field.name] for field in fields(cls) if field.name in record}
        plain: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in known.items()
        }
        return cls(**plain)


def is_p_value(name: str) -> bool:
    return name.startswith("p_")


def max_statistic_variables(
    name: str, words: str, label: str, *, measure: str = "", **details: Any
) -> dict[str, Variable]:
    """Declare ``p_fwe_<name>``, ``null_<name>`` and ``threshold_<name>`` for a permutation test.

    `words` say what is measured, such as "cluster mass". The observed map is declared too, as
    `name`, unless `measure` names another that holds it. `details` are fields of the p map.
    """
    p, null, threshold = f"p_fwe_{name}", f"null_{name}", f"threshold_{name}"
    details = {"in_table": "peak", "measure": measure or name, "null": null} | details
    observed = {name: Variable(MAP, f"the {words}", in_table=details["in_table"])}
    return ({} if measure else observed) | {
        p: Variable(MAP, f"family-wise p of the {words}", label, threshold, **details),
        null: Variable(NULL, f"each shuffle's largest {words}"),
        threshold: Variable(EACH, f"the {words} above which {p} is at most alpha"),
    }
