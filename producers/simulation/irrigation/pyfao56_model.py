"""Models a soil column with `pyfao56`, for comparison. Requires `pip install headland[fao56]`."""

from datetime import date, timedelta

import numpy as np
import pyfao56

from ....pipeline.structs import Record
from ..farm.soil import STRESS_THRESHOLD, THICKNESS_MM


def build_pyfao56_model(
    column: Record, rain_mm: np.ndarray, reference_et_mm: np.ndarray, refill_at: float | None = None
) -> pyfao56.Model:
    """Return a model with full cover, constant roots and no runoff. It irrigates at depletion `refill_at`, if set."""
    days = [f"{date(2001, 1, 1) + timedelta(day):%Y-%j}" for day in range(len(rain_mm))]
    weather = pyfao56.Weather()
    weather.wndht = 2.0
    weather.wdata = weather.wdata.reindex(days).assign(Rain=rain_mm, ETref=reference_et_mm, Wndsp=2.0, RHmin=45.0)
    cover = pyfao56.Update()
    cover.udata = cover.udata.reindex(days).assign(fc=0.99)
    crop, depth_m = column["crop_coefficient"], THICKNESS_MM[column["root_fraction"] > 0].sum() / 1000
    capacity, wilting = column["field_capacity"][0], column["wilting_point"][0]
    parameters = pyfao56.Parameters(
        **{"Kcbini": crop - 1e-3, "Kcbmid": crop, "Kcbend": crop, "Zrini": depth_m, "Zrmax": depth_m},
        **{"thetaFC": capacity, "theta0": capacity, "thetaWP": wilting, "pbase": 1 - STRESS_THRESHOLD},
    )
    irrigation = None
    if refill_at is not None:
        irrigation = pyfao56.AutoIrrigate()
        irrigation.addset(days[0], days[-1], mad=refill_at)
    return pyfao56.Model(days[0], days[-1], parameters, weather, autoirr=irrigation, upd=cover, cons_p=True)


def schedule_pyfao56_mm(column: Record, rain_mm: np.ndarray, reference_et_mm: np.ndarray) -> np.ndarray:
    """Return doses indexed by [day, summer] that refill the root zone shortly before water stress starts."""
    summers = zip(rain_mm.T, reference_et_mm.T, strict=True)
    models = [build_pyfao56_model(column, rain, et, refill_at=0.4) for rain, et in summers]
    for model in models:
        model.run()
    return np.column_stack([model.odata["Irrig"].to_numpy(float) for model in models])
