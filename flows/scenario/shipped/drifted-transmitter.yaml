name: drifted-transmitter
description: A drifting transmitter goes on reading its setpoint while the true temperature falls away.
plant: greenhouse
start: 2026-02-10
duration: 3d
tick: 1min
inputs:
  outside: {value: 8, wave: {amplitude: 2, peak_at: 14h}, wander: {std: 0.5, over: 3h}}
faults:
  - {at: 1d, sensor: temperature, kind: drift, size: 2}
expect:
  - {id: reads-its-setpoint, kind: stat, signal: temperature, stat: mean, window: {from: 2d}, equals: 18, tolerance: 0.1}
  - {id: truth-falls-away, kind: stat, signal: true_temperature, stat: final, at_most: 14.3}
  - {id: valve-closes, kind: shift, signal: valve, at: 1d, skip: 1d, at_most: -8}
  - {id: shows-on-the-valve, kind: visible, signals: [valve], within: 6h}
  - {id: not-outside, kind: visible, signals: [outside], visible: false}
  - id: drift-is-found
    kind: finding
    sensor: temperature
    check: [drift, bias]
    known: The loop holds the reading still, and no check sets the valve against the weather.
