"""`fit`: from what a user has to a fitted model."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes.design.contrasts import check_not_fitted_by_subject
from fwerbayes.design.partition import Contrast
from fwerbayes.design.spelling import respelled
from fwerbayes.design.voxelwise import stand_ins_for, voxelwise_columns
from fwerbayes.errors import InputError, check_choice
from fwerbayes.fitting.channels import Channels, check_options, coverage_facts, element_model
from fwerbayes.fitting.namesakes import refuse_namesakes
from fwerbayes.fitting.planning import contrasts_of, plan_analysis
from fwerbayes.fitting.residuals import check_coded_nuisance, check_has_mean, noise_facts
from fwerbayes.fitting.scores import read_scores, score_terms
from fwerbayes.fitting.storage import open_store, read_data
from fwerbayes.fitting.tables import NO_SUBJECTS, Tables, is_formula
from fwerbayes.fitting.unnamed_subjects import recognise_subjects, refuse_unnamed_subjects
from fwerbayes.io.adjacency import Adjacency
from fwerbayes.io.data import is_second_level_model, open_observations
from fwerbayes.io.matching import POSITION
from fwerbayes.io.rows import Table
from fwerbayes.io.screening import check_observations
from fwerbayes.io.strays import check_no_summary, check_same_content
from fwerbayes.models.base import Model, Study
from fwerbayes.models.linear.each import EachModel
from fwerbayes.models.linear.mixed import linear_model
from fwerbayes.models.linear.model import LinearModel
from fwerbayes.provenance import (
    ContrastWeights,
)


def fit(
    data: Any,
    design: Any = None,
    contrasts: Any = None,
    *,
    table: Any = None,
    each: Any = None,
    match: str | None = None,
    subjects: Any = None,
    missing: str = "refuse",
    mask: Any = None,
    min_coverage: float = 1.0,
    variances: Any = None,
    voxelwise: Mapping[str, Any] | None = None,
    blocks: Any = None,
    whole_blocks: bool | None = None,
    variance_groups: Any = None,
    mesh: Any = None,
    adjacency: Any = None,
    zeros: str = "auto",
    center: bool = True,
    screen: bool = True,
    store: Any = None,
) -> Model:
    """Fit a general linear model at every voxel, vertex or column.

    Parameters
    ----------
    data : images, paths, a pattern, an array, a table or a nilearn model
        A 4D image, a list of maps or a .txt file that lists them; (observations x elements)
        numbers as an array, DataFrame or CSV file; connectomes, as an array of symmetric matrices
        or a file for each; or a fitted nilearn second-level model.
    design : str, array, DataFrame or path, optional
        A formula over `table`; or a matrix, which is used as it is. By default, the mean.
    contrasts : str, array, path, or a dict or list of these, optional
        A term; an expression in columns, levels or cells, such as "drug:post - drug:pre";
        "pairwise(factor)"; a vector (t); a matrix (F); or a .con or .fts file. By default, every
        term of the formula.
    table : DataFrame or path, optional
        The participants. Its rows are matched to the data by whichever column holds their ids or
        file names.
    each : list of str, optional
        Columns of the table, or patterns such as "memory_*". Each joins the formula in turn and is
        tested, as a contrast of its name. They share one copy of the data.
    match : str, optional
        The column that pairs rows with observations, or "position".
    subjects : str, labels or path, optional
        The column that says which rows belong to one subject, or "none" if all are independent.
        By default, the ids in the table or in the names of the files.
    missing : {"refuse", "drop"}
        "drop" leaves out, and names, the observations with no row or with a missing value in a
        column that is used. A score in `each` loses only its own.
    mask : image, path or array, optional
        Where to analyse. By default, wherever every observation has data.
    min_coverage : float
        Analyse an element where at least this share of the observations have data. It uses those
        observations alone, with its own degrees of freedom.
    variances : as `data`, optional
        Each observation's first-level variance, such as FSL's varcopes, paired by id. The
        variance between subjects is estimated at each element by REML, and both give the weights.
    voxelwise : dict, optional
        Covariates that vary by element, each in the same form as `data` and paired by id. Use
        their names in the formula; in a design matrix, each replaces the column of its name.
    blocks : str, labels, matrix or path, optional
        Exchangeability blocks: a column, labels, a .grp file or PALM's multi-level matrix.
    whole_blocks : bool, optional
        Move blocks whole (True) or shuffle within them (False). By default each contrast gets
        the one that can test it.
    variance_groups : str, labels or path, optional
        Groups whose variances may differ, which gives Welch's v and G.
    mesh : path, mesh or a pair of them, optional
        The geometry of data on surfaces.
    adjacency : sparse matrix, array or path, optional
        Which columns or parcels are neighbours, for clusters and TFCE: a SciPy matrix as MNE
        builds it, or its .npz file. For data of (observations x times x sensors), that of the
        sensors is enough.
    zeros : {"auto", "data", "missing"}
        What exact zeros mean. "auto" takes for missing those that are joined to an image's
        background, unless its values fade to them.
    center : bool
        Centre the continuous covariates of a formula that has a mean.
    screen : bool
        Refuse a copy, a mask, a map of variances or other units among the observations, and a
        design with named columns that lacks the intercept which the data need.
    store : path, optional
        A folder that holds the data in place of memory, with room for twice their size. Volumes
        are read into it once, and a read that was stopped goes on. By default, volumes that would
        not fit in memory go to a temporary folder.

    Returns
    -------
    Model
        For `permute`, `correct` and `posterior`. Print it to see what each contrast estimates.

    Examples
    --------
    >>> import fwerbayes as fb
    >>> table = {"id": ["a", "b", "c", "d"], "group": ["old", "old", "young", "young"]}
    >>> model = fb.fit([[1.0], [2.0], [6.0], [7.0]], "group", "young - old", table=table)
    >>> model.estimate(0).effect.round(1)
    array([5.])

    References
    ----------
    Winkler AM, Ridgway GR, Webster MA, Smith SM, Nichols TE (2014). Permutation inference for the
    general linear model. NeuroImage 92:381-397.
    """
    check_choice("zeros", zeros, ("auto", "data", "missing"))
    check_choice("center", center or False, (True, False))
    check_choice("screen", screen or False, (True, False))
    check_choice("missing", missing, ("refuse", "drop"))
    participants = None if table is None else Table.read(table, "the table")
    if participants and is_formula(design):
        design = respelled(design, participants.frame.columns)
    check_options(min_coverage, voxelwise, design)
    by_element = bool(min_coverage < 1 or variances is not None or voxelwise)
    if each is not None and by_element:
        raise InputError(
            "each does not go with min_coverage, variances or voxelwise. Put the scores in the "
            "formula, one fit at a time."
        )
    store = open_store(store, by_element)
    independent = isinstance(subjects, str) and subjects == NO_SUBJECTS
    groupings = {"blocks": blocks, "variance_groups": variance_groups}
    groupings["subjects"] = None if independent else subjects

    terms = score_terms(each, participants, design, contrasts)
    opener = partial(
        open_observations,
        mesh=mesh,
        table=participants.frame if participants else None,
        id_columns=[c for c in (match, subjects) if isinstance(c, str) and c != POSITION],
        has_adjacency=adjacency is not None,
    )
    inventory = opener(data, mask=mask, zeros=zeros, min_coverage=min_coverage)
    inventory = inventory if adjacency is None else Adjacency.read(adjacency).added_to(inventory)
    if screen:
        check_same_content(inventory.files or ())
    if design is None and is_second_level_model(data):
        design = pd.DataFrame(data.design_matrix_)
        if table is None and match is None and design.index.dtype.kind != "O":
            match = POSITION  # As nilearn fitted it.

    given = {"design": design, "each": terms.values(), **groupings}
    tables = Tables.matched_to(inventory, participants, given, match, missing == "drop")
    if screen:
        check_no_summary(inventory, tables.keep)
    further = {"variances": variances, "voxelwise": voxelwise, "min_coverage": min_coverage}
    further |= {"match": match, "zeros": zeros, "mask": mask, "screen": screen}
    channels = Channels.paired_with(tables, further, opener)
    plan = partial(plan_analysis, independent=independent, whole_blocks=whole_blocks, center=center)
    stand_ins = stand_ins_for([*channels.covariates], len(tables.names))
    chosen, rules, facts = plan(tables, design, voxelwise=stand_ins)
    if terms:
        asked, (scores, fact) = list[Contrast](), read_scores(terms, design, tables, plan)
        facts.append(fact)
    else:
        asked, varying = voxelwise_columns(
            chosen,
            stand_ins,
            rebuild=lambda values: plan(tables, design, voxelwise=values)[0],
            contrasts_of=partial(contrasts_of, contrasts),
        )
    if rules.subjects and whole_blocks is not False:
        check_not_fitted_by_subject(asked, chosen)

    observations, store, stored = read_data(inventory, tables.keep, store, may_store=not by_element)
    facts += stored
    if aligned := channels.read(observations, tables.names):
        observations = aligned.data
    if screen and (complete := aligned.complete if aligned else observations).space.n_elements:
        may_differ = rules.variance_groups is not None or variances is not None
        check_observations(complete, tables.names, variances_differ=may_differ)
    facts += coverage_facts(observations, tables.names)
    facts += [ContrastWeights(c.name, tuple(map(tuple, c.weights.tolist()))) for c in asked]
    frame = pd.DataFrame(chosen.matrix, tables.names, list(chosen.columns))
    study = Study(observations.space, observations.sources, observations.left_out, frame, (*facts,))
    dropped = tuple(np.flatnonzero(~tables.keep).tolist())
    study = replace(study, store=store, subject_ids=tables.subject_ids(), dropped=dropped)
    if isinstance(data, pd.DataFrame) and inventory.ids is not None and match != POSITION:
        index = inventory.ids.index[tables.keep]
        if index.name is None and index.dtype.kind in "iu":
            study = replace(study, row_numbers=tuple(index.tolist()))
    values = observations.values, observations.precision
    model: Model
    if terms:
        model = EachModel(study, values, scores, rules)
    elif aligned:
        model = element_model(study, aligned, varying, asked, rules)
    else:
        model = linear_model(study, values, asked, rules, chosen.subject_columns)
    if subjects is None:
        refuse_namesakes(model, rules, tables)
    has_ids = tables.main is not None and tables.main.subject is not None
    if subjects is None and not has_ids:
        if isinstance(model, LinearModel):
            recognise_subjects(model)
        elif terms:
            refuse_unnamed_subjects(model, rules)

    check_coded_nuisance(model.residuals, chosen, asked, rules.blocks if rules.subjects else None)
    # A bare matrix was made as a design, whereas named columns may be a table of covariates.
    is_named = "design" in tables.rows and isinstance(tables.rows["design"].used[0], str)
    if screen and is_named and not aligned:
        check_has_mean(model.residuals, chosen)
    noise = noise_facts(model.residuals, tables.names)
    model.study = replace(model.study, facts=(*model.study.facts, *noise))
    return model
