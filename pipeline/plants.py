"""The signals of the closed-loop plants. Each published one is a sensor in the plant's catalog.

They are here, apart from the plants themselves, because the report and the dashboards draw them too.
"""

from dataclasses import dataclass

from .catalog import Sensor
from .model.quantities import Quantity

TRUTH_PREFIX = "true_"  # before a signal's name: what a perfect sensor would read


@dataclass(frozen=True)
class Signal:
    name: str
    unit: str
    description: str
    resolution: float | None = None
    quantity: Quantity = Quantity.OTHER
    states: tuple[str, ...] = ()  # a state is published as its index in this list
    limits: tuple[float, float] | None = None  # where it saturates
    regulated: bool = False
    setpoint: str | None = None  # the signal that it should follow
    is_published: bool = True  # or else it is ground truth, which only expectations and the report see
    is_headline: bool = False  # shown in summaries and the report
    is_total: bool = False  # a running sum, whose last value is among the printed metrics

    def to_sensor(self, feature: str, interval_s: float) -> Sensor:
        """Return the signal's catalog row."""
        fields = self.name, self.quantity, self.unit, feature, None, self.resolution, interval_s, self.regulated
        return Sensor(*fields, states=self.states or None)

    def format_value(self, value: float) -> str:
        """Format a number to four digits, a state by its name, and NaN as `-`."""
        if value != value:
            return "-"
        return self.states[int(value)] if value in range(len(self.states)) else f"{float(f'{value:.4g}'):zg}"


def _state(name: str, meaning: str, states: str, is_headline: bool = False, is_published: bool = True) -> Signal:
    return Signal(name, "", meaning, states=tuple(states.split()), is_published=is_published, is_headline=is_headline)


def _truth(name: str, unit: str, meaning: str, is_headline: bool = False) -> Signal:
    return Signal(name, unit, meaning, is_published=False, is_headline=is_headline)


_AIR, _PERCENT, _PHASES = Quantity.AIR_TEMPERATURE, (0.0, 100.0), (1, 2, 3)

PUMP_STATION = (
    Signal("level", "m", "The level in the basin", 0.001, Quantity.WATER_LEVEL, regulated=True, is_headline=True),
    Signal("volume", "m3", "From the level, or from the net flow while there is no level", 0.01, is_headline=True),
    Signal("inflow", "m3/s", "The inlet's flow meter", 0.0001),
    Signal("outflow", "m3/s", "The pump's flow meter", 0.0001),
    _state("direction", "Which way the level is going", "steady filling draining", is_headline=True),
    Signal("net_flow", "m3/s", "In less out, as the controller has it", 0.0001, is_headline=True),
    _state("flow_source", "Where the net flow came from", "meters level predicted", is_headline=True),
    Signal("demand", "%", "What the pump is asked for", 0.1, limits=_PERCENT, is_headline=True),
    _state("mode", "Who sets the demand", "auto manual", is_headline=True),
    _state("safety", "The protection that overrides the demand", "clear dry_run overflow", is_headline=True),
    _truth("true_level", "m", "The real level"),
    _truth("true_inflow", "m3/s", "The real inflow"),
    _truth("true_outflow", "m3/s", "What the pump really moves"),
    _truth("spill", "m3/s", "The flow over the weir"),
    Signal("spilled", "m3", "All that has gone over the weir", is_published=False, is_total=True),
)

GREENHOUSE = (
    Signal("temperature", "degC", "The air inside", 0.01, _AIR, regulated=True, setpoint="setpoint", is_headline=True),
    Signal("setpoint", "degC", "The temperature that is wanted", 0.01, is_headline=True),
    Signal("outside", "degC", "The air outside", 0.1, _AIR, is_headline=True),
    Signal("demand", "%", "What the valve is asked for", 0.01, limits=_PERCENT, is_headline=True),
    Signal("valve", "%", "The valve's position, as it reports it", 0.01, limits=_PERCENT, is_headline=True),
    Signal("valve_error", "%", "The demand less that position", 0.01),
    _state("mode", "Who sets the demand", "auto manual", is_headline=True),
    _truth("true_temperature", "degC", "The real temperature inside", is_headline=True),
    _truth("true_outside", "degC", "The real temperature outside"),
    _truth("heat", "kW", "What the pipes give to the air"),
)

YARD = (
    *(Signal(f"current_l{n}", "A", f"The meter's phase {n}; export is negative", 0.01) for n in _PHASES),
    Signal("grid_power", "kW", "The meter's total; export is negative", 0.001, is_headline=True),
    Signal("meter_age", "s", "The age of the manager's newest meter reading", 1),
    Signal("pv_power", "kW", "What the panels give", 0.001, is_headline=True),
    Signal("battery_power", "kW", "What the battery gives; charging is negative", 0.001),
    Signal("battery_charge", "%", "Its state of charge", 0.1, limits=_PERCENT, is_headline=True),
    _state("mode", "How the vehicle is to be charged", "now surplus paused", is_headline=True),
    _state("vehicle", "What the charger says of the vehicle", "away plugged full", is_headline=True),
    Signal("command", "A", "The current that the manager allows the charger", 1, is_headline=True),
    Signal("charger_current", "A", "What the charger says that it draws, which comes late", 0.1),
    *(_truth(f"true_current_l{n}", "A", f"The real current in phase {n}") for n in _PHASES),
    _truth("true_grid_power", "kW", "The real total"),
    _truth("true_battery_power", "kW", "What the battery really gives"),
    _truth("true_charger_current", "A", "What the vehicle really draws"),
    _state("battery_mode", "Whom the battery obeys", "managed default", is_published=False),
    _truth("peak_current", "A", "The largest current in any phase, either way", is_headline=True),
    _truth("room", "A", "What the vehicle could draw within the fuse's rating"),
    _truth("raised", "A", "How far the command rose at this tick"),
    _truth("excess", "A", "How far the peak current is over the fuse's rating"),
    _truth("own_excess", "A", "The excess, while the charger obeys a raise that did not fit when it was sent"),
    _truth("fuse_heat", "%", "The hottest fuse, which melts at 100", is_headline=True),
    _state("fuse", "Whether any fuse has melted", "intact blown", is_published=False),
    Signal("charged", "kWh", "All that the vehicle has taken", is_published=False, is_total=True),
)

SIGNALS = {"pump_station": PUMP_STATION, "greenhouse": GREENHOUSE, "yard": YARD}
