"""Formats the results of the forecast, irrigation and lawn drills as text, JSON and HTML."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...dashboards.common.chart import Chart, make_bars
from ...dashboards.common.templating import render_template
from ...pipeline.text import align_columns
from ..output import stage_output
from .seasons import Seasons

type Row = dict[str, Any]
BAR_STYLES = ("reading", "cold", "warning")


class Column(NamedTuple):
    key: str
    heading: str
    format_spec: str = ""
    chart_unit: str | None = None  # columns with the same unit share a bar chart

    def format_cell(self, row: Row) -> str:
        text = "-" if row[self.key] is None else format(row[self.key], self.format_spec)
        return text.replace("%", " %") if self.format_spec else text


@dataclass(frozen=True)
class ResultTable:
    key: str
    heading: str
    description: str
    columns: Sequence[Column]  # the first holds the row's name
    rows: Sequence[Row]

    @property
    def headings(self) -> list[str]:
        return [column.heading for column in self.columns]

    def format_rows(self) -> list[list[str]]:
        return [[column.format_cell(row) for column in self.columns] for row in self.rows]

    def format_text(self) -> str:
        return "\n".join([f"{self.heading}. {self.description}", *align_columns([self.headings, *self.format_rows()])])

    def render_charts(self) -> Iterator[str]:
        """Yield a bar chart per `chart_unit`. Bars are labelled with row numbers, since the names would not fit."""
        labels = [str(index + 1) for index in range(len(self.rows))]
        for unit in dict.fromkeys(column.chart_unit for column in self.columns if column.chart_unit):
            columns = [column for column in self.columns if column.chart_unit == unit]
            heights = np.array([[row[column.key] for row in self.rows] for column in columns], float)
            heights, width = np.nan_to_num(heights) * (100 if unit == "%" else 1), 0.8 / len(columns)
            lefts = np.arange(len(self.rows)) - 0.4
            bars = [
                make_bars(lefts + width * (index + 0.5), heights[index], BAR_STYLES[index], column.heading, width)
                for index, column in enumerate(columns)
            ]
            description = f"{', '.join(column.heading for column in columns)}, by row"
            yield Chart(description, bars, (-0.5, len(labels) - 0.5), unit, x_labels=labels).render()


@dataclass(frozen=True)
class DrillResult:
    name: str
    seasons: Seasons
    sheets: Sequence[ResultTable]
    control: str  # describes the condition that the control case must meet
    holds: bool  # whether it met that condition
    extra_fields: Mapping[str, Any] = field(default_factory=dict)  # only in the JSON

    def to_dict(self) -> dict[str, Any]:
        tables = {sheet.key: sheet.rows for sheet in self.sheets}
        return {"drill": self.name, "holds": self.holds, **self.seasons.to_dict(), **self.extra_fields, **tables}

    def format_text(self) -> str:
        header = "\n".join([f"{self.seasons.format_summary()}.", *self.seasons.to_dict()["notes"]])
        return "\n\n".join([header, *(sheet.format_text() for sheet in self.sheets), self._format_conclusion()])

    def write_report(self, output_directory: Path) -> Path:
        heading = {"title": f"The {self.name} drill", "subtitle": self.seasons.format_summary()}
        summary = {"conclusion": self._format_conclusion(), "notes": self.seasons.to_dict()["notes"]}
        return write_report_page(output_directory, "drill", **heading, **summary, sheets=self.sheets)

    def _format_conclusion(self) -> str:
        return f"The control {'holds' if self.holds else 'DOES NOT HOLD'}: {self.control}."


def write_report_page(output_directory: Path, template: str, **context: object) -> Path:
    """Render `report/TEMPLATE.html` to `report.html` in `output_directory`, and return that path."""
    with stage_output(output_directory) as directory:
        (directory / "report.html").write_text(render_template(f"report/{template}.html", **context), encoding="utf-8")
    return output_directory / "report.html"


def build_rows(key: str, names: Sequence[str], metrics: Mapping[str, np.ndarray]) -> list[Row]:
    """Return a row for each of `names`, from arrays in the same order. NaN becomes None."""
    rows: list[Row] = [{key: name} for name in names]
    for metric, values in metrics.items():
        for row, value in zip(rows, values, strict=False):
            row[metric] = None if np.isnan(value) else round(float(value), 4) + 0.0
    return rows
