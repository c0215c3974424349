name: steady-inflow
description: Under a steady inflow the basin finds the level at which the pump keeps up, and stays there when sensors fail.
plant: pump_station
start: 2026-03-02
duration: 1h
inputs:
  inflow: 0.04
faults:
  - {at: 40min, sensor: inflow, kind: dead}
  - {at: 50min, sensor: level, kind: dead, lasts: 5min}
lanes:
  muddled:
    settings: {min_level_m: 1.2}
expect:
  # 40 % of the pump's capacity, so 40 % of the way from the start level to the maximum.
  - {id: level-settles, kind: settles, signal: level, target: 1.6, band: 0.02, within: 20min, hold: 30min}
  - {id: pump-keeps-up, kind: stat, signal: demand, stat: mean, window: {from: 30min}, equals: 40, tolerance: 0.5}
  - {id: no-trip, kind: count, event: safety_trip, equals: 0}
  - {id: flow-from-meters, kind: always, that: flow_source == meters, window: {to: 40min}}
  - {id: then-from-level, kind: always, that: flow_source == level, window: [40min, 50min]}
  - {id: then-predicted, kind: always, that: flow_source == predicted, window: [50min, 55min]}
  - {id: sound-settings, kind: count, event: startup_warning, equals: 0}
  - {id: muddle-is-named, kind: count, event: startup_warning, equals: 1, lane: muddled}
