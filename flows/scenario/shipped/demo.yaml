name: demo
description: A spring in which seven sensors go wrong and a cold snap brings frost.
plant: farm
settings:
  name: alder-brook
  timezone: America/Chicago
seed: 22
start: 2026-04-10
duration: 45d
faults:
  - {at: 16d, sensor: bed1.vwc.a, kind: drift, size: 0.005}
  - {at: 19d, sensor: bed2.vwc.b, kind: bias, size: -0.05}
  - {at: 22d, sensor: bed3.vwc.a, kind: stuck}
  - {at: 26d, sensor: bed2.vwc.c, kind: noise, size: 0.01, lasts: 6d}
  - {at: 29d, sensor: bed3.vwc.c, kind: spike, size: 0.06}
  - {at: 33d, sensor: bed1.temp.c, kind: rail, size: -127, lasts: 2d}
  - {at: 37d, sensor: station.wind, kind: dead}
expect:
  - {id: drift, kind: finding, sensor: bed1.vwc.a, check: drift, within: 5d}
  - {id: bias, kind: finding, sensor: bed2.vwc.b, check: bias, within: 1d}
  - {id: stuck, kind: finding, sensor: bed3.vwc.a, check: stuck, within: 3d}
  - {id: noise, kind: finding, sensor: bed2.vwc.c, check: noise, within: 6h}
  - {id: spike, kind: finding, sensor: bed3.vwc.c, check: spike, within: 30min}
  - {id: rail, kind: finding, sensor: bed1.temp.c, check: range, within: 0s}
  - {id: dead, kind: finding, sensor: station.wind, check: silent, within: 4h}
  - {id: quiet-at-first, kind: finding, opens: false, window: {to: 16d}}
  - {id: nobody-blamed, kind: count, event: false_finding, equals: 0}
  - {id: it-freezes, kind: stat, signal: true_station.air, stat: min, at_most: -2}
  - {id: every-frost-warned, kind: count, event: missed_frost, equals: 0}
  - {id: drift-shows-early, kind: visible, fault: drift, within: 1d}
