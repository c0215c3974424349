"""The likely cause of each kind of fault, and what to do about it in the field.

The engine adds these to a finding's evidence, unless the detector gave more specific ones under the same keys.
"""

from typing import NamedTuple

from ..pipeline.model.quantities import Quantity


class Advice(NamedTuple):
    likely_cause: str
    action: str


BATTERY_ADVICE = Advice(
    "The node's battery is failing, and a low supply voltage corrupts its readings.",
    "Replace the battery first. Inspect the sensor only if the fault remains.",
)
_CALIBRATION = Advice(
    "The sensor has lost its calibration, or something around it has changed.",
    "Clean it and compare it with a reference. After recalibrating or replacing it, run `headland sensor replaced`.",
)
_BY_CHECK = {
    "range": Advice(
        "A wire is broken or shorted, or the catalog has the wrong unit.",
        "Check the sensor's unit in the catalog, then its cable and connectors.",
    ),
    "spike": Advice(
        "A loose contact, electrical interference or a corrupted packet.",
        "Nothing, if it happened once. If it recurs, check the cable, the connectors and the grounding.",
    ),
    "stuck": Advice(
        "The sensor has failed, or its logger repeats the last value that it received.",
        "Restart the logger and check the sensor's cable. If the value still does not change, replace the sensor.",
    ),
    "floor": Advice(
        "The decoder or the logger clamps low values, or the sensor's range ends there.",
        "Check the decoder and the configured range. Use another thermometer for frost until then.",
    ),
    "noise": Advice(
        "Water or corrosion in a connector, a damaged cable, or an unsteady supply.",
        "Dry and reseat the connectors, inspect the cable, and measure the supply voltage.",
    ),
    "bias": _CALIBRATION,
    "drift": _CALIBRATION,
    "inconsistent": _CALIBRATION,
    "siting": Advice(
        "The probe was moved or pulled out, or two plugs were swapped.",
        "Check the probe's depth and its port. If the change was intended, correct the catalog.",
    ),
    "level": Advice(
        "The float valve is stuck, or the supply has failed.", "Check the float, the valve and the supply now."
    ),
    "clogged": Advice(
        "Debris blocks the funnel, or the bucket cannot tip.",
        "Clear the funnel, then pour in a little water and check that the logger counts it.",
    ),
    "counter": Advice(
        "The counter has reached the top of its scale, or the device sends an error code.",
        "Reset the total on the device, and check its cable.",
    ),
    "irrigation": Advice(
        "A closed valve, a stopped pump, a burst pipe or blocked emitters; or the probe is outside the wetted soil.",
        "Run the zone and walk the line. If water flows, check where the probe sits relative to the emitters.",
    ),
    "battery": Advice(
        "The battery is nearly exhausted, or its solar panel no longer charges it.",
        "Replace the battery. If it is rechargeable, clean the panel and check its cable first.",
    ),
    "silent": Advice(
        "The node has lost power or radio contact, or the sensor is unplugged.",
        "Check the node's battery, antenna and sensor cable.",
    ),
    "frost_unknown": Advice(
        "The thermometer has stopped reporting, or its readings are faulty.",
        "Read another thermometer tonight, and check this one's battery, cable and radio link.",
    ),
}
_STUCK_BY_QUANTITY = {
    Quantity.WIND_SPEED: Advice(
        "Ice, debris or a seized bearing has stopped the cups, or the cable is cut.",
        "Clear the cups and spin them by hand. If the reading stays at zero, check the cable.",
    ),
    Quantity.WIND_DIRECTION: Advice(
        "The vane is iced, jammed or loose on its shaft, or its cable is cut.",
        "Turn the vane by hand and watch the reading. Tighten it, and align it to north.",
    ),
    Quantity.SOIL_TENSION: Advice(
        "The circuit is open: a wire is cut, or the sensor has lost contact with the soil.",
        "Check the wires. Soak the sensor and reinstall it in a slurry, or refill a tensiometer.",
    ),
}
_OFFSET_BY_QUANTITY = {
    Quantity.SOIL_MOISTURE: Advice(
        "An air gap, roots or salts have changed the soil around the probe, or water has entered its housing.",
        "Compare it with a soil sample before irrigating by it. Reinstall it in undisturbed soil, or replace it.",
    ),
    Quantity.AIR_TEMPERATURE: Advice(
        "The radiation shield is dirty or damaged, the sensor was moved, or its wiring is corroded.",
        "Clean the shield, and compare the sensor with a reference thermometer at night.",
    ),
    Quantity.RELATIVE_HUMIDITY: Advice(
        "The humidity element has aged or is contaminated, or its filter is wet.",
        "Replace the filter, and compare the sensor with a reference. Replace the element if it still differs.",
    ),
    Quantity.WIND_SPEED: Advice(
        "The bearing is worn, a cup is broken, or growth now shelters the mast.",
        "Spin the cups, and replace the bearing if they stop quickly.",
    ),
    Quantity.WIND_DIRECTION: Advice(
        "The vane or its mast has turned.", "Align the vane to north, and tighten its mounting."
    ),
    Quantity.SOLAR_RADIATION: Advice(
        "The sensor is dirty, shaded or tilted, or the logger's clock or the catalog's longitude is wrong.",
        "Clean and level the sensor, then check the clock and the coordinates.",
    ),
}
_BY_QUANTITY = {"stuck": _STUCK_BY_QUANTITY} | dict.fromkeys(("bias", "drift", "inconsistent"), _OFFSET_BY_QUANTITY)


def get_advice(check: str, quantity: Quantity) -> Advice | None:
    """Return None for a condition on the farm, such as frost, and for a check from another package."""
    return _BY_QUANTITY.get(check, {}).get(quantity) or _BY_CHECK.get(check)
