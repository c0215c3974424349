from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest
from reports import AIR, START, Page, make_air_series, write_results

FIRST_MORNING = START.date().toordinal() + 1


def make_years(frosts_c, seasonal_c=0.0):
    """Return the nights to 31 December 2028. A positive `seasonal_c` makes January the warmest month."""
    days = [date.fromordinal(ordinal) for ordinal in range(FIRST_MORNING, date(2029, 1, 1).toordinal())]
    seasons = np.cos(np.array([day.month - 1 for day in days]) / 6 * np.pi)
    minima_c = [frosts_c.get(str(day), 6 + seasonal_c * season) for day, season in zip(days, seasons, strict=True)]
    return make_air_series(*minima_c)


def test_northern_seasons_are_calendar_years(tmp_path):
    frosts = {"2026-04-20": -1, "2027-01-10": -15, "2027-05-03": -2, "2027-10-12": -1, "2027-11-30": -4}
    write_results(tmp_path, [make_years(frosts)])
    text = Page(tmp_path).text.replace("\N{NO-BREAK SPACE}", " ")
    assert "2026 20 Apr 2026 None seen – 1 −1.0 °C 275" in text
    assert "2027 3 May 2027 12 Oct 2027 161 4 −15.0 °C 365" in text
    assert "2028 None seen None seen – 0 6.0 °C 366" in text


@pytest.mark.parametrize(
    ("location", "seasonal_c"),
    [({"latitude": -41.5, "longitude": -90}, 0), ({"timezone": "America/Santiago"}, 0), ({"timezone": "Etc/GMT+6"}, 4)],
)
def test_southern_seasons_run_from_july_to_june(tmp_path, location, seasonal_c):
    write_results(tmp_path, [make_years({"2026-07-10": -6, "2026-10-20": -1, "2027-04-15": -2}, seasonal_c)])
    text = Page(tmp_path, {"alder": [replace(AIR, **location)]}).text
    assert "2025–26 No readings None seen * " in text
    assert "2026–27 20 Oct 2026 15 Apr 2027 176 3 " in text
    assert "hemisphere of" not in text


def test_a_date_is_marked_if_an_outage_may_hide_a_later_frost(tmp_path):
    readings = make_years({"2027-04-03": -2, "2027-10-12": -1})
    write_results(tmp_path, [readings.filter(~pl.col("time").dt.date().is_between(date(2027, 4, 9), date(2027, 5, 9)))])
    assert "2027 3 Apr 2027 * 12 Oct 2027 – 2 " in Page(tmp_path).text


def test_an_unknown_hemisphere_is_stated(tmp_path):
    write_results(tmp_path, [make_air_series(-2, 3)])
    assert "The hemisphere of alder is unknown" in Page(tmp_path, {"alder": [replace(AIR, timezone=None)]}).text
