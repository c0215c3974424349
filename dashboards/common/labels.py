"""The wording of checks, reasons and quantities, for the report and the web pages."""

from ...pipeline.model.records import LATE, UNCATALOGED, UNCHECKED

_CHECK_LABELS = {
    "range": "Impossible values",
    "spike": "Spikes",
    "noise": "Noisy",
    "bias": "Reads high or low",
    "drift": "Drifting",
    "level": "Level not held",
    "siting": "Badly placed",
    "frost": "Frost warning",
    "frost_unknown": "Frost cannot be watched",
    "threshold": "Beyond your limit",
    "uncataloged": "Not in the catalog",
}
# Each completes "100 readings went unchecked".
_UNASSESSED_CAUSES = {
    UNCHECKED: "as no check covers the sensor",
    UNCATALOGED: "as the catalog lacks the sensor",
    LATE: "having arrived after newer ones",
    "warm_up": "while the checks learned how the sensor behaves",
    "constant": "as the sensor's value had never changed",
}


def format_check(check: str) -> str:
    """Return the check's label, which defaults to its name: `salt_creep` becomes `Salt creep`."""
    return _CHECK_LABELS.get(check) or check[:1].upper() + check[1:].replace("_", " ")


def format_reason(reason: str | None) -> str:
    """Format a name such as `warm_up`. An annotation, which is the user's text, stays as it is."""
    if not reason or not reason.isidentifier():
        return reason or ""
    return "still learning" if reason == "warm_up" else reason.replace("_", " ")


def format_unassessed_cause(reason: str) -> str:
    return f", {_UNASSESSED_CAUSES[reason]}" if reason in _UNASSESSED_CAUSES else f" ({format_reason(reason)})"


def format_quantity(label: str | None, depth_m: float | None = None) -> str:
    """Return what a sensor measures, such as `soil moisture at 10 cm`."""
    if label is None:
        return "not in the catalog"
    return label.replace("_", " ") + (f" at {depth_m * 100:g} cm" if depth_m else "")
