name: sticky-valve
description: Stiction makes the valve hunt in jumps, and shows nowhere while the loop is in manual.
plant: greenhouse
start: 2026-02-10
duration: 16h
faults:
  - {at: 4h, kind: stiction, size: 8}
inputs:
  outside: {value: 6, wander: {std: 0.5, over: 2h}}
lanes:
  manual:
    inputs: {mode: manual}
expect:
  - {id: follows-at-first, kind: stat, signal: valve_error, stat: std, window: {to: 4h}, equals: 0}
  - {id: then-lags, kind: stat, signal: valve_error, stat: std, window: {from: 4h}, at_least: 2}
  - {id: shows-on-the-valve, kind: visible, signals: [valve], within: 10min}
  - {id: crop-is-safe, kind: always, that: true_temperature > 17 and true_temperature < 19}
  - {id: hidden-in-manual, kind: visible, visible: false, lane: manual}
