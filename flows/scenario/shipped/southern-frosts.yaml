name: southern-frosts
description: A southern vineyard's spring frosts, with a thermometer that glitches once and later goes quiet.
plant: farm
settings:
  name: tussock-flat
  latitude: -45.0
  longitude: 169.3
  timezone: Pacific/Auckland
  climate: {mean_c: 10.5, seasonal_swing_c: 7, daily_range_c: 13, variability_c: 3, rain_mm_per_year: 420}
  beds:
    - {name: vines, soil: silt_loam, probe_depths_m: [0.2, 0.5]}
start: 2026-09-15
duration: 60d
faults:
  - {at: 40d, sensor: station.air, kind: rail, size: -46, lasts: 5min}
  - {at: 50d, sensor: station.air, kind: dead, lasts: 2d}
lanes:
  sound: {faults: []}
expect:
  - {id: frosts-are-warned, kind: count, event: warned_frost, at_least: 15}
  - {id: few-are-missed, kind: count, event: missed_frost, at_most: 1}
  - {id: glitch-is-caught, kind: finding, sensor: station.air, check: [spike, range], within: 10min}
  - {id: glitch-wakes-nobody, kind: finding, check: frost, opens: false, window: [40d, 961h]}
  - {id: silence-is-caught, kind: finding, sensor: station.air, check: silent, window: {from: 50d}, within: 4h}
  - {id: sound-twin-is-quiet, kind: finding, opens: false, lane: sound}
