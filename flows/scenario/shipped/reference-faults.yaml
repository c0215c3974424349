name: reference-faults
description: The reference farm with one of every soil, trough and radio fault.
plant: farm
settings:
  layout: reference
  timezone: America/Chicago
  radio:
    loss: 0.1
    lost_acks: 0.05
    duplicates: 0.02
    delay: 5s
    outages: [{at: 10d, lasts: 10h, node: bed3}]
    reboots: [{at: 12d, node: well}]
start: 2026-04-20
duration: 40d
faults:
  - {at: 6d, kind: float_shut, lasts: 1d}
  - {at: 14d, kind: float_open, lasts: 3d}
  - {at: 16d, sensor: bed1.vwc.a, kind: drift, size: 0.01}
  - {at: 19d, sensor: bed2.vwc.b, kind: bias, size: -0.06}
  - {at: 20d, sensor: bed3.vwc.a, kind: stuck}
  - {at: 22d, sensor: bed4.vwc.c, kind: noise, size: 0.01, lasts: 4d}
  - {at: 23d, sensor: well.level, kind: spike, size: 2}
  - {at: 24d, sensor: bed5.temp.c, kind: rail, size: -127, lasts: 2d}
  - {at: 25d, sensor: paddock.vwc.a, kind: pulled}
  - {at: 26d, sensor: bed6.temp.b, kind: swapped, with: bed6.temp.c}
  - {at: 27d, sensor: plot.temp.a, kind: moved, size: 0.25}
  - {at: 35d, sensor: station.wind, kind: dead}
expect:
  - {id: dry-trough, kind: finding, sensor: trough.level, check: level, window: {from: 6d}, within: 1d}
  - {id: running-over, kind: finding, sensor: trough.level, check: level, window: {from: 14d}, within: 2d}
  - {id: drift, kind: finding, sensor: bed1.vwc.a, within: 14d}
  - {id: bias, kind: finding, sensor: bed2.vwc.b, within: 3d}
  - {id: stuck, kind: finding, sensor: bed3.vwc.a, check: stuck, within: 5d}
  - {id: noise, kind: finding, sensor: bed4.vwc.c, check: noise, within: 1d}
  - {id: spike, kind: finding, sensor: well.level, check: spike, within: 1h}
  - {id: rail, kind: finding, sensor: bed5.temp.c, check: range, within: 5min}
  - {id: pulled, kind: finding, sensor: paddock.vwc.a, within: 2d}
  - {id: swapped, kind: finding, sensor: bed6.temp.b, check: siting, within: 7d}
  - {id: moved, kind: finding, sensor: plot.temp.a, within: 7d}
  - {id: dead, kind: finding, sensor: station.wind, check: silent, within: 6h}
