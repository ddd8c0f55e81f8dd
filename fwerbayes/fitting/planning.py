"""From the matched tables to the design, and the rules for shuffling it."""

from typing import Any

import numpy as np

from fwerbayes.design.block_trees import tree_of_levels
from fwerbayes.design.contrasts import read_contrasts
from fwerbayes.design.exchangeability import Exchangeability
from fwerbayes.design.matrix import Design, matrix_design
from fwerbayes.design.partition import Contrast
from fwerbayes.design.voxelwise import StandIns, with_columns
from fwerbayes.errors import InputError, check_choice
from fwerbayes.fitting.tables import NO_SUBJECTS, Tables, is_formula
from fwerbayes.io.rows import read_contrast_files
from fwerbayes.provenance import Fact, VarianceGroups


def _block_facts(tables: Tables, whole: bool | None, subjects: np.ndarray | None) -> dict[str, Any]:
    """Fields of `Exchangeability`. Blocks that hold whole subjects never split one."""
    check_choice("whole_blocks", whole or False, (True, False))
    blocks = tables.rows.get("blocks")
    if blocks and len(blocks.used) > 1:
        return {"tree": tree_of_levels(blocks.numbers(), blocks.name)}
    codes = tables.codes("blocks") if blocks else np.zeros(len(tables.names), np.intp)
    if subjects is not None:
        if not codes.any() or np.array_equal(codes, subjects):
            return {"blocks": subjects, "subjects": True, "whole": whole}
        if len(set(zip(subjects, codes, strict=True))) > subjects.max() + 1:
            raise InputError(
                "Some subjects have rows in several blocks, so shuffles within blocks would take a "
                "subject's rows for independent. Put the blocks in the formula as a factor, and "
                f"leave blocks out; or, if the rows are independent, give subjects={NO_SUBJECTS!r}."
            )
        if not whole:
            return {"blocks": subjects, "subjects": True, "strata": codes}
    if whole and not codes.any():
        raise InputError("whole_blocks=True needs two or more blocks. Give each observation's.")
    return {"blocks": codes, "whole": whole} if codes.any() else {}


def _design(
    design: Any, tables: Tables, subjects: np.ndarray | None, center: bool, voxelwise: StandIns
) -> Design:
    if design is None or (is_formula(design) and design.strip() == "1"):
        ones = np.ones((len(tables.names), 1))
        return Design(ones, ("Intercept",), meanings={"Intercept": "the mean"}, mean=ones[0])
    if not is_formula(design):
        return with_columns(matrix_design(tables.rows["design"]), voxelwise)
    if "table" not in tables.rows and not voxelwise:
        raise InputError(
            f"The design {design!r} is not a file. If it is a formula, give its table too."
        )
    from fwerbayes.design.formulas import formula_design  # formulaic is slow to load.

    return formula_design(design, tables.for_formula(design, subjects, voxelwise), center)


def _variance_groups(tables: Tables) -> np.ndarray | None:
    if "variance_groups" not in tables.rows:
        return None
    groups = tables.codes("variance_groups")
    if np.median(np.bincount(groups)) == 1:
        raise InputError(
            f"variance_groups gives {groups.max() + 1} groups for {groups.size} observations, and "
            "a group of one has no variance. Give a column of groups, not of ids or measurements."
        )
    return groups if groups.any() else None


def plan_analysis(
    tables: Tables,
    design: Any,
    *,
    independent: bool,
    whole_blocks: bool | None,
    center: bool,
    voxelwise: StandIns | None = None,
) -> tuple[Design, Exchangeability, list[Fact]]:
    repeated = None if independent else tables.subjects()
    units = repeated[0] if repeated else None
    chosen = _design(design, tables, units, center, voxelwise or {})
    groups = _variance_groups(tables)
    blocking = _block_facts(tables, whole_blocks, units)
    facts = [*chosen.facts, *tables.facts, *(repeated or ())[1:]]
    facts += [] if groups is None else [VarianceGroups(int(groups.max()) + 1)]
    return chosen, Exchangeability(chosen.matrix, variance_groups=groups, **blocking), facts


def contrasts_of(given: Any, design: Design) -> list[Contrast]:
    return read_contrasts(read_contrast_files(given, {*design.columns, *design.terms}), design)
