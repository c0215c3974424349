"""Order a batch's notices and observations into few engine calls, and their results into few writes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np
import polars as pl

from ..assessment import Assessment
from ..model.records import SERIES, Quality
from ..notices import Notice, Primed
from .router import RoutedBatch


def split_stages(
    routed: RoutedBatch, notices: Mapping[int, Notice], observations: pl.DataFrame
) -> Iterator[tuple[list[int], pl.DataFrame]]:
    """Yield the indices of the notices to apply, and the rows to assess after them.

    Only each farm's own order matters, so there are as many stages as one farm has alternations, however many farms
    the batch holds.
    """
    is_notice = np.isin(routed.indices, list(notices))
    if not is_notice.any() and len(routed.indices) == routed.observation_count:
        yield [], observations
        return
    stages = _assign_stages(routed, notices, is_notice)
    messages = observations["message"].to_numpy()
    stage_by_message = np.full(max(messages.max(initial=0), routed.indices.max(initial=0)) + 1, -1)
    stage_by_message[routed.indices] = stages
    notice_indices: list[list[int]] = [[] for _ in range(stages.max(initial=0) + 1)]
    for index, stage in zip(routed.indices[is_notice].tolist(), stages[is_notice].tolist(), strict=True):
        notice_indices[stage].append(index)
    order = np.argsort(row_stages := stage_by_message[messages], kind="stable")
    rows, bounds = observations[order], np.searchsorted(row_stages[order], range(len(notice_indices) + 1)).tolist()
    for indices, (start, end) in zip(notice_indices, pairwise(bounds), strict=True):
        yield indices, rows[start:end]


def _assign_stages(routed: RoutedBatch, notices: Mapping[int, Notice], is_notice: np.ndarray) -> np.ndarray:
    """A notice that follows an observation of its farm begins that farm's next stage."""
    code_by_key = {key: code for code, key in enumerate(routed.keys)}
    affected_codes = {}  # by notice index; priming also reads the farm in its source run
    for index, code in zip(routed.indices[is_notice].tolist(), routed.codes[is_notice].tolist(), strict=True):
        notice = notices[index]
        source_code = code_by_key.get((notice.from_run, notice.farm), code) if isinstance(notice, Primed) else code
        affected_codes[index] = code, source_code
    positions = np.flatnonzero(np.isin(routed.codes, list(affected_codes.values())))
    stages, current_stages, observed_codes = np.zeros(len(routed.indices), np.int64), Counter[int](), set[int]()
    columns = positions.tolist(), routed.indices[positions].tolist(), routed.codes[positions].tolist()
    for position, index, code in zip(*columns, strict=True):
        if codes := affected_codes.get(index):
            stage = max(current_stages[affected] + (affected in observed_codes) for affected in codes)
            current_stages[codes[0]] = current_stages[codes[1]] = stage
            observed_codes.difference_update(codes)
        else:
            observed_codes.add(code)
        stages[position] = current_stages[code]
    return stages


def merge_assessments(assessments: list[Assessment]) -> list[Assessment]:
    """Return one assessment that is stored as `assessments` would be in turn, or else `assessments` itself."""
    revisions = [revision for assessment in assessments for revision in assessment.revisions]
    # A false alarm's restoration must follow the revisions that it reverts.
    if len(assessments) < 2 or any(revision.quality is Quality.GOOD for revision in revisions):
        return assessments
    tables = [assessment.readings for assessment in assessments if not assessment.readings.is_empty()]
    readings = pl.concat(tables, rechunk=True) if len(tables) > 1 else (tables or [assessments[0].readings])[0]
    # A notice that resets a sensor lets a later reading overwrite an earlier one, which needs ordered writes.
    is_rewrite = pl.col("time") <= pl.col("time").cum_max().shift().over(SERIES)
    if len(tables) > 1 and readings.select((is_rewrite & ~pl.col("late")).any()).item():
        return assessments
    outputs = defaultdict[str, list[pl.DataFrame]](list)
    for assessment in assessments:
        for name, table in assessment.tables.items():
            outputs[name].append(table)
    findings = [finding for assessment in assessments for finding in assessment.findings]
    merged_outputs = {name: pl.concat(parts, rechunk=True) for name, parts in outputs.items()}
    return [Assessment(readings, findings, revisions, merged_outputs)]
