"""Match the rows of a table to the observations: by values, or by position where there are none."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fwerbayes.errors import InputError, listing
from fwerbayes.io import evidence
from fwerbayes.io.evidence import SEVERAL, Link
from fwerbayes.io.file_columns import NO_ROW, file_columns, rows_of_files
from fwerbayes.io.ids import is_id_column, is_text, names_subjects, plain
from fwerbayes.io.labels import RUN, SESSION, other_order
from fwerbayes.io.observations import Inventory

POSITION = "position"
_OF_VISIT = re.compile(r"(visit|time|timepoint|wave|cond|condition)(id|no|number)?")
_MEND = "Correct the table, or add a column that holds each image's file name."
_BY_POSITION = "If the rows are in the order of the data, give match='position'."


class Match(NamedTuple):
    """Each observation's row, and the `columns` that decided it; none for position.

    `id_column` is the one of them that holds ids or files, as opposed to groups or sessions.
    """

    rows: np.ndarray
    columns: tuple[Any, ...] = ()
    id_column: Any = None


@dataclass(frozen=True, eq=False)
class Matcher:
    """`used` are the columns that the analysis reads, and `measured` those read as numbers.

    With `drop`, an observation may be left with NO_ROW. `index` names the columns that were the
    table's index. `ordered` says that another table's ids have settled the order of the files.
    """

    table: pd.DataFrame
    name: str
    data: Inventory
    used: Collection[Any] = ()
    measured: Collection[Any] = ()
    index: Collection[Any] = ()
    drop: bool = False
    ordered: bool = False

    def rows(self, match: Any = None) -> Match:
        if match == POSITION:
            return Match(self._in_order())
        if match is not None and self.data.labels is None:
            raise InputError(
                f"match={match!r} needs files or ids to match with, and the observations of "
                f"{self.data.sources[0]} have none. {_BY_POSITION}"
            )
        if self.data.labels is None:
            return Match(self._by_position())
        offered = self.table if match is None else self.table[[match]]
        for column in file_columns(offered) if self.data.files else []:
            rows = rows_of_files(self.table[column], self.data.files or ())
            if (rows != NO_ROW).any():
                self._check_all_found(rows, column)
                if match is None:
                    self._check_ids_agree(rows, column)
                return Match(rows, (column,), column)
        found = self._by_values(self._id_link(match))
        if found.columns and match is None:
            self._check_names_agree(found.rows, found.columns)
        return found

    @cached_property
    def _contents(self) -> np.ndarray:
        """Rows with the same code here may trade places without changing the analysis."""
        used = self.table[list(self.used)].astype(str)
        return np.unique(used.to_numpy(str), axis=0, return_inverse=True)[1].ravel()

    def _differ(self, rows: Collection[int]) -> bool:
        return bool(self.used) and len(set(self._contents[list(rows)])) > 1

    def _in_order(self) -> np.ndarray:
        count, files = len(self.table), self.data.files or ()
        if count != self.data.count:
            beyond = f", so {files[count]} has none" if count < len(files) else ""
            raise InputError(
                f"{self.name} has {count} rows, but the data have {self.data.count} "
                f"observations{beyond}. Give one row for each observation, in the same order."
            )
        return np.arange(count)

    def _by_position(self) -> np.ndarray:
        rows, files = self._in_order(), self.data.files or ()
        others = [] if self.ordered else other_order(files, self.data.globbed)
        for position, other in enumerate(others):
            if position != other and self._differ((position, other)):
                raise InputError(
                    f"{self.name} has no ids, and the files can be sorted by number or as text, so "
                    f"its row {position + 1} could belong to {files[position]} or to "
                    f"{files[other]}. Add a column of ids, or list the files in the order of the "
                    "rows and give match='position'."
                )
        self._check_names_agree(rows, ())
        return rows

    def _check_all_found(self, rows: np.ndarray, column: Any) -> None:
        lost = [self.data.names[i] for i in np.flatnonzero(rows == NO_ROW)]
        if lost and not self.drop:
            spare = self.table[column].drop(index=rows[rows != NO_ROW]).dropna().unique()
            raise InputError(
                f"The column {column!r} of {self.name} has no row of its own for "
                f"{listing(lost, 3)}. Its unmatched values are: {listing(spare, 4) or 'none'}. "
                "Correct the table, or leave out those observations with missing='drop'."
            )

    def _conflict(
        self, position: int, first: tuple[Any, int], second: tuple[Any, int]
    ) -> InputError:
        sides = [
            f"row {row + 1} by the column {column!r} ({self.table[column][row]})"
            for column, row in (first, second)
        ]
        return InputError(
            f"{self.name} matches the data in more than one way: {self.data.names[position]} has "
            f"{sides[0]}, and {sides[1]}. Say which column holds the ids, as in "
            f"match={second[0]!r}, or add a column of file names."
        )

    def _check_ids_agree(self, rows: np.ndarray, column: Any) -> None:
        labels = self.data.labels
        if labels is None or not labels.has_subjects:
            return
        for other, values in self.table.items():
            if other != column and names_subjects(other) and evidence.has_letters(values):
                for link in evidence.subject_links(other, values, labels):
                    for i, (row, own) in enumerate(zip(rows, link.choices, strict=True)):
                        if own and row != NO_ROW and row not in own:
                            raise self._conflict(i, (other, min(own)), (column, row))

    def _id_link(self, match: Any) -> Link | None:
        labels = self.data.labels
        assert labels is not None
        if match is None:
            links = evidence.id_links(self.table, labels, self.measured)
        else:
            links = evidence.subject_links(match, self.table[match], labels)
            links = links or list(evidence.repeat_links(self.table[[match]], labels))
        for other in links[1:]:
            if (position := links[0].contradiction(other)) is not None:
                sides = [(link.column, min(link.choices[position])) for link in (links[0], other)]
                raise self._conflict(position, *sides)
        for column in [] if links else self._unmatched_ids() if match is None else [match]:
            raise InputError(
                f"The column {column!r} of {self.name} has no row of its own for "
                f"{listing(self.data.names, 3)}: it holds "
                f"{listing(self.table[column].dropna().unique(), 3) or 'nothing'}. {_MEND} "
                f"{_BY_POSITION}"
            )
        return links[0] if links else None

    def _unmatched_ids(self) -> list[Any]:
        """Columns that are plainly meant to name the observations."""
        labels = self.data.labels
        assert labels is not None

        def is_ids(column: Any, values: pd.Series) -> bool:
            if is_id_column(column, values):
                return values.nunique() != 1
            if column in self.measured and not is_text(values):
                return False
            is_spare = column not in self.used
            return evidence.contradicts_position(column, values, labels) or (
                is_spare and evidence.are_other_codes(values, labels, column in self.index)
            )

        found = [column for column, values in self.table.items() if is_ids(column, values)]
        return found + (file_columns(self.table) if self.data.files else [])

    def _by_values(self, ids: Link | None) -> Match:
        labels = self.data.labels
        assert labels is not None
        repeats = list(evidence.repeat_links(evidence.varies_within(self.table, ids), labels))
        if ids is None:
            repeats = [link for link in repeats if len(link.counts) > 1]
        links = [ids, *repeats] if ids else repeats
        rows_of, observations_of = defaultdict(list), defaultdict(list)
        for row, key in enumerate(zip(*(link.cells for link in links), strict=True)):
            rows_of[key].append(row)
        keys = list(zip(*(link.found for link in links), strict=True))
        for position, key in enumerate(keys):
            observations_of[key].append(position)
        in_order = all(rows_of[key] == own for key, own in observations_of.items())
        if not links or (ids is None and in_order and len(observations_of) < len(keys)):
            return Match(self._by_position())
        rows = np.full(self.data.count, NO_ROW)
        for key, own in observations_of.items():
            fitting = [] if None in key else rows_of[key]
            # The volumes of one file have no other order than that of their rows.
            nameless = in_order and len({labels.texts[i] for i in own}) == 1
            if len(fitting) == len(own) and (nameless or not self._differ(fitting)):
                rows[own] = fitting
            elif len(fitting) == 1 and ids and self._may_share(own, links):
                rows[own] = fitting[0]
            elif fitting or SEVERAL in key:
                raise self._unclear(own, fitting)
        columns = tuple(dict.fromkeys(link.column for link in links))
        for position in np.flatnonzero(rows == NO_ROW).tolist() if repeats else ():
            # The subject has rows to spare, so two columns may disagree about which is which.
            spare = links[0].choices[position].difference(rows.tolist())
            if links[0].choices[position] and (not self.drop or (spare and columns[2:])):
                raise self._unclear([position], sorted(links[0].choices[position]))
        self._check_all_found(rows, columns[0])
        return Match(rows, columns, ids and ids.column)

    def _check_names_agree(self, rows: np.ndarray, columns: tuple[Any, ...]) -> None:
        """The names may also state a group or session that the match did not need."""
        labels = self.data.labels or self.data.source_labels
        others = self.table[[column for column in self.used if column not in columns]]
        for link in evidence.stated_values(others, labels) if labels else ():
            for i in np.flatnonzero(rows != NO_ROW):
                if link.found[i] and link.cells[rows[i]] not in (None, link.found[i]):
                    raise InputError(
                        f"{self.name} gives {self.data.names[i]} the {link.column} "
                        f"{str(self.table[link.column][rows[i]])!r} in row {rows[i] + 1}, but its "
                        f"name says {link.found[i]!r}. Correct the table or the name, or add a "
                        "column of file names. If the table is right, give "
                        f"match={columns[0] if columns else POSITION!r}."
                    )

    def _may_share(self, own: list[int], links: list[Link]) -> bool:
        """A subject's sessions and runs share a row, if the table does not speak of them."""
        labels = self.data.labels
        assert labels is not None
        for key, header in (SESSION, "session"), (RUN, "run"):
            varies = key in labels.by_key and len({(*labels.by_key[key][i],) for i in own}) > 1
            if varies and any(plain(c) in (header, f"{header}id") for c in self.table):
                return False
        unlinked = set(self.used) - {link.column for link in links}
        if len(links) == 1 and any(_OF_VISIT.fullmatch(plain(column)) for column in unlinked):
            return False
        return len({labels.units[i] for i in own}) == 1

    def _unclear(self, own: list[int], rows: list[int]) -> InputError:
        names = listing((self.data.names[i] for i in own), 4)
        if not rows:
            return InputError(f"{names} holds several of the ids in {self.name}. {_MEND}")
        if len(rows) == 1 and own[1:]:
            return InputError(
                f"{self.name} has no row of its own for each of {names}: they all fit row "
                f"{rows[0] + 1}. Give each a row, or leave out the files that do not belong."
            )
        part = self.table.iloc[rows]
        telling = [c for c in part if part[c].nunique(dropna=False) > 1] or list(part)
        telling.sort(key=lambda column: (column not in self.used, not is_text(part[column])))
        shown = "; ".join(f"{column}: {listing(part[column], 4)}" for column in telling[:4])
        return InputError(
            f"It is unclear which rows of {self.name} belong to {names}. Several rows could, or "
            f"none: rows {', '.join(str(row + 1) for row in rows[:4])} have {shown}. Label "
            "sessions and groups in the table as they are labelled in the names, or add a column "
            "of file names. missing='drop' leaves out a session that has no row."
        )
