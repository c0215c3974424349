name: fleet
description: Twenty varied farms for two weeks, three of them with a probe that goes wrong.
plant: farm
settings:
  name: farm
  count: 20
start: 2026-05-01
duration: 14d
faults:
  - {at: 7d, farm: farm-0003, sensor: bed1.vwc.a, kind: drift, size: -0.01}
  - {at: 8d, farm: farm-0011, sensor: bed2.vwc.b, kind: bias, size: 0.05}
  - {at: 9d, farm: farm-0017, sensor: bed3.temp.a, kind: stuck}
expect:
  - {id: each-fault-shows, kind: visible, within: 1d}
  - id: drift
    kind: finding
    farm: farm-0003
    sensor: bed1.vwc.a
    check: [drift, bias]
  - {id: bias, kind: finding, farm: farm-0011, sensor: bed2.vwc.b, check: [bias, drift], within: 2d}
  - {id: stuck, kind: finding, farm: farm-0017, sensor: bed3.temp.a, check: stuck, within: 36h}
  - {id: nobody-blamed, kind: count, event: false_finding, equals: 0}
  - {id: every-frost-warned, kind: count, event: missed_frost, equals: 0}
