name: basin-family
description: One control rule brings twelve different basins and pumps to rest without a trip.
plant: pump_station
start: 2026-03-02
duration: 2h
tick: 5s
family:
  count: 12
  vary:
    settings.area_m2: [8, 40]
    settings.capacity_m3_s: [0.08, 0.2]
    settings.pump_lag: [2s, 20s]
    inputs.inflow: [0.01, 0.07]
expect:
  - {id: all-settle, kind: settles, signal: level, band: 0.02, within: 1h, hold: 30min}
  - {id: none-trips, kind: count, event: safety_trip, equals: 0}
  - {id: all-within-the-ramp, kind: always, that: true_level > 1 and true_level < 2.5, window: {from: 5min}}
