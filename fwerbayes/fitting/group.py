"""`fit`: from what a user has to a fitted model."""

from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.design.block_trees import tree_of_levels
from fwerbayes.design.contrasts import read_contrasts
from fwerbayes.design.exchangeability import Exchangeability
from fwerbayes.design.matrix import Design, matrix_design
from fwerbayes.errors import InputError, check_choice, listing
from fwerbayes.io import Observations, read_observations
from fwerbayes.io.data import is_second_level_model
from fwerbayes.io.matching import subject_keys
from fwerbayes.io.rows import Rows, read_contrast_files
from fwerbayes.io.tables import id_column
from fwerbayes.io.vest import names_file
from fwerbayes.models.base import Study
from fwerbayes.models.linear.model import LinearModel
from fwerbayes.provenance import ContrastWeights, VarianceGroups
from fwerbayes.resampling import label_codes


def _beside(source: Any, rows: Rows | None, data: Observations, role: str) -> Rows:
    """Read more rows. Where the table was reordered, theirs must not be in doubt."""
    if rows is None:
        return Rows.read(source, data, role)
    if isinstance(source, pd.Series | pd.DataFrame) and source.index.equals(rows.source.index):
        frame = pd.DataFrame(source)
        if id_column(frame) is None and set(frame.columns) <= set(rows.source.columns):
            source = source.iloc[rows.order]
            return Rows.read(source, data, role)
    found = Rows.read(source, data, role)
    if not found.matched_by and len(rows.source) == data.count:
        values = found.table.to_numpy()
        if not np.array_equal(values, values[rows.order]):
            raise InputError(
                f"{rows.name} and the data are in different orders, so it is unclear which of them "
                f"{found.name} follows. Put it in the table as columns, and give their names."
            )
    return found


def _grouping(source: Any, rows: Rows | None, data: Observations, role: str) -> Rows | pd.Series:
    """One column of labels, or several columns of numbers."""
    if isinstance(source, str) and rows is not None and source in rows.table:
        return rows.complete(source)
    if isinstance(source, str) and not names_file(source):
        columns = f"The table has {listing(rows.table.columns)}." if rows else "Give a table."
        raise InputError(f"{role}={source!r} is neither a column nor a file. {columns}")
    found = _beside(source, rows, data, role.replace("_", " "))
    columns = found.measures.columns if found.measures.shape[1] else found.table.columns
    return found.complete(columns[0]) if len(columns) == 1 else found


def _codes(labels: Any) -> np.ndarray:
    return label_codes([str(label) for label in labels])


def _repeated_subjects(rows: Rows | None, data: Observations) -> np.ndarray | None:
    identifier = None if rows is None else id_column(rows.table)
    ids = data.ids if rows is None or identifier is None else rows.table[identifier]
    subjects = None if ids is None else _codes(subject_keys(ids))
    return subjects if subjects is not None and subjects.max() + 1 < data.count else None


def _block_facts(
    blocks: Any, whole: bool | None, rows: Rows | None, data: Observations
) -> dict[str, Any]:
    """Fields of `Exchangeability`. Blocks that hold whole subjects never split one."""
    check_choice("whole_blocks", whole or False, (True, False))
    found = None if blocks is None else _grouping(blocks, rows, data, "blocks")
    if isinstance(found, Rows):
        return {"tree": tree_of_levels(found.numbers(), found.name)}
    codes = np.zeros(data.count, np.intp) if found is None else _codes(found)
    subjects = _repeated_subjects(rows, data)
    if subjects is not None:
        if not codes.any() or np.array_equal(codes, subjects):
            return {"blocks": subjects, "subjects": True, "whole": whole}
        if not whole and len(set(zip(subjects, codes, strict=True))) == subjects.max() + 1:
            return {"blocks": subjects, "subjects": True, "strata": codes}
    if whole and not codes.any():
        raise InputError("whole_blocks=True needs two or more blocks. Give each observation's.")
    return {"blocks": codes, "whole": whole} if codes.any() else {}


def _variance_groups(groups: Any, rows: Rows | None, data: Observations) -> np.ndarray | None:
    if groups is None:
        return None
    found = _grouping(groups, rows, data, "variance_groups")
    if isinstance(found, Rows):
        raise InputError(f"{found.name} has several columns. Give one group for each row.")
    return codes if (codes := _codes(found)).any() else None


def _design(
    design: Any, rows: Rows | None, data: Observations, center: bool
) -> tuple[Design, Rows | None]:
    """The design, and the table that describes the observations."""
    if design is None or (isinstance(design, str) and design.strip() == "1"):
        ones = np.ones((data.count, 1))
        return Design(ones, ("Intercept",), meanings={"Intercept": "the mean"}, mean=ones[0]), rows
    if isinstance(design, str) and not names_file(design):
        if rows is None:
            raise InputError(
                f"The design {design!r} is not a file. If it is a formula, give its table too."
            )
        from fwerbayes.design.formulas import formula_design

        return formula_design(design, rows, center), rows
    given = _beside(design, rows, data, "design")
    return matrix_design(given), rows or given


def fit(
    data: Any,
    design: Any = None,
    contrasts: Any = None,
    *,
    table: Any = None,
    mask: Any = None,
    blocks: Any = None,
    whole_blocks: bool | None = None,
    variance_groups: Any = None,
    mesh: Any = None,
    zeros: str = "auto",
    center: bool = True,
) -> LinearModel:
    """Fit a general linear model at every voxel, vertex or column.

    data: a 4D image, a list of images or paths, a pattern, an (observations x elements) array,
        a DataFrame or CSV file, or a fitted nilearn second-level model.
    design: None for a one-sample test; a formula over `table`; or a matrix, DataFrame, VEST or
        CSV file, which is used as it is.
    contrasts: a vector (t), a matrix (F), an expression in column or level names, a term's name,
        "pairwise(factor)", a .con or .fts file, or a dict or list of these.
    table: a DataFrame or file. Its rows are matched to the images by its id or file column.
    mask: where to analyse; by default, wherever every observation has data.
    blocks: exchangeability blocks, as a column's name, labels or a file. By default, repeated ids.
    whole_blocks: move blocks whole (True) or shuffle within them (False). By default each
        contrast gets the one that can test it.
    variance_groups: groups whose variances may differ, which gives Welch's v and G.
    mesh: the surface geometry for GIFTI or CIFTI data.
    zeros: "auto" takes zeros that join an image's background for missing; or "data", "missing".
    center: centre the continuous covariates of a formula that has a mean.
    """
    observations = read_observations(data, mask=mask, zeros=zeros, mesh=mesh)
    if observations.count < 2:
        raise InputError(
            f"{observations.sources[0]} holds one observation. Give one for each subject."
        )
    if design is None and is_second_level_model(data):
        design = data.design_matrix_
    rows = None if table is None else Rows.read(table, observations, "table")
    chosen, rows = _design(design, rows, observations, center)
    groups = _variance_groups(variance_groups, rows, observations)
    blocking = _block_facts(blocks, whole_blocks, rows, observations)
    rules = Exchangeability(chosen.matrix, variance_groups=groups, **blocking)
    facts = list(chosen.facts)
    if rows and (table is not None or rows.matched_by):
        facts.append(rows.matched)
    if groups is not None:
        facts.append(VarianceGroups(int(groups.max()) + 1))
    numbered = [f"row {row + 1}" for row in range(observations.count)]
    labels = rows.labels if rows else observations.files or observations.ids or numbered
    frame = pd.DataFrame(chosen.matrix, list(labels), list(chosen.columns))
    asked = read_contrasts(read_contrast_files(contrasts, {*chosen.columns, *chosen.terms}), chosen)
    facts += [ContrastWeights(c.name, tuple(map(tuple, c.weights.tolist()))) for c in asked]
    study = Study(observations.space, observations.sources, observations.left_out, frame, (*facts,))
    return LinearModel(study, observations.values, observations.precision, asked, rules)
