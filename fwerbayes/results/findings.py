"""The numbers of a result and their declarations. Tables, summaries and files are made from it."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from fwerbayes.errors import check_choice
from fwerbayes.models.base import contrast_position
from fwerbayes.provenance import Fact, from_record
from fwerbayes.results.variable import MAP, Variable, is_p_value
from fwerbayes.spaces import Space
from fwerbayes.topology import Neighbours

_RECORDS = ("options", "sources", "left_out", "notes", "versions", "facts", "variables")


def encodable(text: object) -> str:
    """A file name that is not UTF-8 reaches Python with stray surrogates, which no file takes."""
    return str(text).encode(errors="backslashreplace").decode()


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """`dataset` holds the numbers; `space` says where its elements are."""

    dataset: xr.Dataset
    space: Space

    @property
    def method(self) -> str:
        """One of "permutation", "classical", "bayes" and "conjunction"."""
        return str(self.dataset.attrs["method"])

    @cached_property
    def contrasts(self) -> list[str]:
        """The contrasts' names."""
        return [str(name) for name in self.dataset["contrast"].values]

    def record(self, name: str) -> Any:
        """A record of the analysis.

        Parameters
        ----------
        name : {"options", "sources", "left_out", "notes", "versions"}
            The options and seed; the input files; the count of elements that were left out for each
            cause; the summary's notes; or the libraries' versions.

        Returns
        -------
        dict or list

        Examples
        --------
        >>> import fwerbayes as fb
        >>> fb.correct(fb.fit([[1.0, 7.0], [2.0, 7.0], [3.0, 7.0]])).record("left_out")
        {'constant': 1}
        """
        check_choice("name", name, _RECORDS)
        if name == "notes":
            return list(
                dict.fromkeys(each["text"] for each in self.record("facts") if each["text"])
            )
        return json.loads(self.dataset.attrs[name])

    @cached_property
    def options(self) -> dict[str, Any]:
        """Every option that can change the numbers, and the seed."""
        return self.record("options")

    @cached_property
    def facts(self) -> list[Fact]:
        """What was done, as the records of `fwerbayes.provenance`."""
        return [from_record(record) for record in self.record("facts")]

    @property
    def method_facts(self) -> list[Fact]:
        """Those that the inference added to the facts of the fit."""
        pairs = zip(self.facts, self.record("facts"), strict=True)
        return [fact for fact, record in pairs if not record["of_study"]]

    @cached_property
    def declared(self) -> dict[str, Variable]:
        """Each variable's declaration."""
        records = self.record("variables").items()
        return {name: Variable.from_record(each) for name, each in records if name in self.dataset}

    @property
    def variables(self) -> list[str]:
        """The names that `values` takes."""
        return list(self.declared)

    @cached_property
    def maps(self) -> list[str]:
        """The variables that have a value at each element."""
        return [name for name, variable in self.declared.items() if variable.dims == MAP]

    @property
    def decisions(self) -> list[str]:
        """The corrections: the maps that can say what survives."""
        return [name for name in self.maps if self.declared[name].label]

    @cached_property
    def deciding(self) -> str:
        """The one correction that decides what survives, wherever none is named."""
        computed = [name for name in self.decisions if self.dataset[name].notnull().any()]
        declared = self.declared
        return max(
            computed or self.decisions,
            key=lambda name: (declared[name].familywise, declared[name].priority),
        )

    @cached_property
    def neighbours(self) -> Neighbours | None:
        """Which elements touch, as the analysis took it; None for a table of measures."""
        return self.space.neighbours(self.options.get("connectivity", 6))

    def position(self, contrast: int | str) -> int:
        """A contrast's position, from its name or position."""
        return contrast_position(self.contrasts, contrast)

    def kind(self, contrast: int | str = 0) -> str:
        """The kind of statistic.

        Parameters
        ----------
        contrast : int or str
            A position or a name.

        Returns
        -------
        str
            "t", "F", "z" or "chi2".

        Examples
        --------
        >>> import fwerbayes as fb
        >>> fb.correct(fb.fit([[1.0, 0.0], [2.0, 1.0], [3.0, 5.0]])).kind()
        't'
        """
        return str(self.dataset["kind"].values[self.position(contrast)])

    def df(self, contrast: int | str = 0) -> tuple[float, ...]:
        """The statistic's degrees of freedom. Where they vary, the map ``df`` has each element's.

        Parameters
        ----------
        contrast : int or str
            A position or a name.

        Returns
        -------
        tuple of float
            One number for t and chi-square, two for F, and none for z.

        Examples
        --------
        >>> import fwerbayes as fb
        >>> fb.correct(fb.fit([[1.0, 0.0], [2.0, 1.0], [3.0, 5.0]])).df()
        (2.0,)
        """
        both = (
            float(self.dataset[name].values[self.position(contrast)]) for name in ("df1", "df2")
        )
        return tuple(number for number in both if np.isfinite(number))

    def has(self, name: str, contrast: int | str = 0) -> bool:
        """Whether a variable was computed for a contrast.

        Parameters
        ----------
        name : str
            The name of a variable.
        contrast : int or str
            A position or a name.

        Returns
        -------
        bool

        Examples
        --------
        >>> import fwerbayes as fb
        >>> fb.correct(fb.fit([[1.0, 0.0], [2.0, 1.0], [3.0, 5.0]])).has("p_fwe_tfce")
        False
        """
        return name in self.declared and not np.isnan(self.values(name, contrast)).all()

    def values(self, name: str, contrast: int | str = 0) -> np.ndarray:
        """One contrast's values of a variable.

        Parameters
        ----------
        name : str
            One of `variables`.
        contrast : int or str
            A position or a name.

        Returns
        -------
        numpy.ndarray
            For a map, a value for each analysed element.

        Examples
        --------
        >>> import fwerbayes as fb
        >>> fb.correct(fb.fit([[1.0, 0.0], [2.0, 1.0], [3.0, 5.0]])).values("effect")
        array([2., 2.])
        """
        check_choice("name", name, self.declared)
        return np.asarray(self.dataset.variables[name].values[self.position(contrast)])

    def survivors(self, name: str | None = None, contrast: int | str = 0) -> np.ndarray:
        """Which elements survive a correction.

        Parameters
        ----------
        name : str, optional
            A map; by default the one that decides. Elements survive where a p-value is at most
            alpha, or where any other map is not 0.
        contrast : int or str
            A position or a name.

        Returns
        -------
        numpy.ndarray
            True or false for each analysed element.

        Examples
        --------
        >>> import fwerbayes as fb
        >>> fb.correct(fb.fit([[9.0, 0.0], [9.1, 1.0], [9.2, -1.0]])).survivors()
        array([ True, False])
        """
        name = self.deciding if name is None else name
        check_choice("name", name, self.maps)
        name = self.declared[name].decided_by or name
        values = self.values(name, contrast)
        return values <= self.options["alpha"] if is_p_value(name) else np.abs(values) > 0
