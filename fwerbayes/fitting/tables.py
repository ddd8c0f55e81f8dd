"""The tables that describe the observations of a `fit`, each matched to them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from fwerbayes.design.covariates import formula_columns
from fwerbayes.errors import InputError, listing
from fwerbayes.io import cells
from fwerbayes.io.file_columns import NO_ROW
from fwerbayes.io.ids import id_key, is_id_column, is_text, names_subjects
from fwerbayes.io.labels import subjects_of
from fwerbayes.io.matching import POSITION
from fwerbayes.io.observations import Inventory
from fwerbayes.io.rows import Rows, Table
from fwerbayes.io.vest import names_file
from fwerbayes.provenance import Fact, ObservationsDropped, RepeatedSubjects
from fwerbayes.resampling import label_codes

NO_SUBJECTS = "none"


def is_formula(design: Any) -> bool:
    return isinstance(design, str) and not names_file(design)


def _check_column(table: Table | None, role: str, name: Any) -> None:
    columns = [] if table is None else list(table.with_index()[0])
    if not isinstance(name, str | int) or name not in columns:
        remedy = f"The table has {listing(columns)}." if table else "Give a table."
        raise InputError(f"{role}={name!r} is neither a column nor a file. {remedy}")


def _beside(source: Table, main: Rows, data: Inventory, match: Any, drop: bool) -> Rows:
    """Match a further table. Where the first was reordered, its order must not be in doubt."""
    frame, first = source.frame, main.source.frame
    if frame.index.equals(first.index) and all(
        column in first and values.equals(first[column]) for column, values in frame.items()
    ):
        return replace(main, used=list(frame))
    by = match if match == POSITION or match in source.with_index()[0] else None
    ordered = bool(main.matched_by) and len(first) == data.count
    found = Rows.matched_to(source, data, match=by, drop=drop, ordered=ordered)
    if ordered and not found.matched_by:
        values, present = found.table[found.used].astype(str).to_numpy(), main.order != NO_ROW
        if (values != values[main.order])[present].any():
            raise InputError(
                f"{main.name} and the data are in different orders, so it is unclear which of them "
                f"{found.name} follows. Put it in the table as columns, and give their names."
            )
    return found


def _matching_facts(rows: list[Rows], data: Inventory, keep: np.ndarray) -> list[Fact]:
    facts: list[Fact] = [*dict.fromkeys(own.matched for own in rows)]
    if keep.all():
        return facts
    names = tuple(data.names[i] for i in np.flatnonzero(~keep))
    without_row = int(np.any([own.order == NO_ROW for own in rows], axis=0).sum())
    columns = dict.fromkeys(str(column) for own in rows for column in own.incomplete_columns)
    return [*facts, ObservationsDropped(names, without_row, tuple(columns))]


@dataclass(frozen=True, eq=False)
class Tables:
    """The rows behind each option of `fit` that was given, such as "table" or "blocks"."""

    rows: dict[str, Rows]
    data: Inventory
    keep: np.ndarray
    facts: list[Fact]

    @classmethod
    def matched_to(
        cls, data: Inventory, table: Table | None, given: Mapping[str, Any], match: Any, drop: bool
    ) -> Self:
        """`given` has the design and the groupings: formulas, columns, files or values.

        Its "each" has the terms of scores. An observation needs a value for only one of these.
        """
        given = {role: source for role, source in given.items() if source is not None}
        terms = " + ".join(given.pop("each", ()))
        formula = given.pop("design") if is_formula(given.get("design")) else ""
        in_table = [] if table is None else list(table.with_index()[0])
        for role, source in given.items():
            if (
                isinstance(source, list)
                and 0 < len(source) != data.count
                and {*map(str, source)} <= {*in_table}
            ):
                remedy = f"Write {' + '.join(source)!r}" if role == "design" else "Name one column"
                raise InputError(f"{role}={source!r} lists columns of the table. {remedy}.")
        named = {
            role: source
            for role, source in given.items()
            if isinstance(source, str) and (source in in_table or not names_file(source))
        }
        sources = {
            role: Table.read(source, f"the {role.replace('_', ' ')}")
            for role, source in given.items()
            if role not in named
        }
        first = table or sources.get("design")
        for role, column in named.items():
            _check_column(first, role, column)
        if match not in (None, POSITION):
            _check_column(first, "match", match)
        rows = {}
        if table:
            # Values that were taken from the table's columns are as good as their names.
            taken = [
                c for s in sources.values() if not s.from_file for c in s.frame if c in in_table
            ]
            used = formula_columns(formula, in_table) | dict.fromkeys(
                [*named.values(), *taken], False
            )
            scores = formula_columns(terms, in_table)
            found = Rows.matched_to(table, data, used=scores | used, match=match, drop=drop)
            rows["table"] = replace(found, used=[c for c in found.used if c in used])
            for column in () if drop else scores:
                found.complete(column)
        for role, source in sources.items():
            main = rows.get("table") or rows.get("design")
            rows[role] = (
                _beside(source, main, data, match, drop)
                if main
                else Rows.matched_to(source, data, match=match, drop=drop)
            )
        for role, column in named.items():
            rows[role] = replace(rows.get("table") or rows["design"], used=[column])
        keep = np.ones(data.count, bool)
        for own in rows.values() if drop else ():
            keep &= own.is_complete
        if terms:
            keep &= np.any([replace(found, used=[c]).is_complete for c in scores], axis=0)
        if keep.sum() < 2:
            raise InputError(
                f"{data.sources[0]} holds one observation. Give one for each subject."
                if data.count < 2
                else f"Only {keep.sum()} of the {data.count} observations have a complete row in "
                f"{next(iter(rows.values())).name}. Check its ids and its missing values."
            )
        facts = _matching_facts([*rows.values()], data, keep)
        return cls({role: own.take(keep) for role, own in rows.items()}, data, keep, facts)

    def having(self, column: Any) -> tuple[Self, np.ndarray]:
        """The observations with a value in a column of the table, and their positions."""
        has = replace(self.rows["table"], used=[column]).is_complete
        if has.all():
            return self, np.arange(has.size)
        if has.sum() < 2:
            raise InputError(f"Only {has.sum()} observations have a value. Leave it out.")
        keep = self.keep.copy()
        keep[self.keep] = has
        rows = {role: own.take(has) for role, own in self.rows.items()}
        return replace(self, rows=rows, keep=keep), np.flatnonzero(has)

    @property
    def main(self) -> Rows | None:
        return self.rows.get("table") or self.rows.get("design")

    @property
    def names(self) -> list[str]:
        """What to call each observation that is kept."""
        return self.main.labels if self.main else self.kept(self.data.names)

    def kept(self, items: Sequence[str]) -> list[str]:
        return [item for item, kept in zip(items, self.keep, strict=True) if kept]

    def codes(self, role: str) -> np.ndarray:
        """The groups of an option that gives one label for each observation, numbered from 0."""
        rows = self.rows[role]
        if len(rows.used) > 1:
            raise InputError(f"{rows.name} has several columns. Give one group for each row.")
        values = rows.complete(column := rows.used[0])
        if role == "subjects" or column == rows.subject:
            return label_codes([*map(id_key, values)])
        if is_text(values):
            cells.check_spellings(values := cells.tidied(values.astype(object)), rows.where(column))
        return label_codes([*map(str, values)])

    def _subject_ids(self) -> Iterator[tuple[list[str], str, bool]]:
        """Whose each observation may be; what says so; and whether that settles it."""
        for rows in filter(None, map(self.rows.get, ("table", "design"))):
            if rows.subject is not None and (
                rows.subject not in rows.used or rows is not self.rows.get("design")
            ):
                ids = rows.table[rows.subject]
                if ids.notna().any() or not rows.matched_by:
                    keys = subjects_of(rows.complete(rows.subject))
                    yield keys, str(rows.subject), names_subjects(rows.subject)
        if self.data.labels:
            yield self.kept(self.data.labels.subjects), "", False
        has_labels = self.data.labels and self.data.labels.has_subjects
        if self.main and (column := self.main.id_column) is not None and not has_labels:
            yield subjects_of(self.main.table[column]), str(column), False
        is_told = "blocks" in self.rows or (self.main and self.main.subject is not None)
        if not is_told and (stems := self.data.subjects_before_conditions):
            yield self.kept(stems), "", False

    def subject_ids(self) -> tuple[str, ...] | None:
        """Ids that another study of these subjects would share: a column's, or the files'."""
        try:
            ids, column, _ = next(self._subject_ids())
        except (StopIteration, InputError):  # There are none, or some are missing.
            return None
        if column or not self.data.files or not self.data.labels or self.data.labels.has_subjects:
            return tuple(ids)
        # The names of files differ by modality, but the numbers in them do not.
        numbers = self.kept(self.data.labels.numbers)
        return tuple(numbers) if all(numbers) and len({*numbers}) == len({*ids}) else None

    def subjects(self) -> tuple[np.ndarray, RepeatedSubjects] | None:
        """Each observation's subject, where some of several subjects have more than one."""
        candidates: Any = self._subject_ids()
        if "subjects" in self.rows:
            column = self.rows["subjects"].used[0]
            candidates = [
                (self.codes("subjects"), column if isinstance(column, str) else None, True)
            ]
        for ids, column, is_final in candidates:
            codes = label_codes(ids)
            if 1 < (count := int(codes.max()) + 1) < len(codes):
                return codes, RepeatedSubjects(count, column or "", from_names=column == "")
            if is_final:
                break
        return None

    def for_formula(
        self, formula: str, subjects: np.ndarray | None, voxelwise: Mapping[str, np.ndarray]
    ) -> Rows:
        """The table, with further columns that stand in for the `voxelwise` covariates."""
        if "table" in self.rows:
            rows = self._with_subject(formula, subjects)
        else:
            empty = Table(pd.DataFrame(index=range(len(self.names))), "voxelwise")
            rows = Rows(empty.frame, empty, np.arange(len(self.names)), (), [], None, self.names)
        for name in voxelwise.keys() & set(rows.table):
            raise InputError(
                f"{name!r} is both a column of {rows.name} and a voxelwise covariate, so the "
                "formula could mean either. Rename one of them."
            )
        return replace(rows, table=rows.table.assign(**voxelwise))

    def _with_subject(self, formula: str, subjects: np.ndarray | None) -> Rows:
        """The table, with the column that is the subjects' own term as its `subject`."""
        rows = self.rows["table"]
        if "subjects" in self.rows and self.rows["subjects"].source is rows.source:
            return replace(rows, subject=self.rows["subjects"].used[0])
        if subjects is None or rows.subject in rows.used:
            return rows
        for column, as_numbers in formula_columns(formula, rows.used).items():
            values: pd.Series = rows.table[column]
            # An age, too, may differ for every subject.
            is_slope = as_numbers and not (is_text(values) or is_id_column(column, values))
            same = np.array_equal(label_codes([*map(str, values)]), subjects)
            if same and (not is_slope or column == rows.id_column):
                return replace(rows, subject=column)
        return rows
