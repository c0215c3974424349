name: storm-surge
description: A storm brings more water than the pump can move, and the basin holds it unless the pump is clogged.
plant: pump_station
start: 2026-03-02
duration: 90min
inputs:
  inflow:
    value: 0.02
    steps:
      - {at: 20min, value: 0.13, over: 3min}
      - {at: 30min, value: 0.02, over: 5min, id: storm-passes}
lanes:
  clogged:
    faults: [{at: 0s, kind: clog, size: 30}]
  left-in-manual:
    inputs: {mode: manual, manual_demand: 20}
expect:
  - {id: nothing-spills, kind: stat, signal: spilled, stat: final, equals: 0}
  - {id: pump-runs-flat-out, kind: saturation, signal: demand, high: 100, window: [20min, 40min], at_least: 0.2}
  - {id: full-above-the-ramp, kind: always, when: level >= 2.5, that: demand >= 99.9}
  - {id: level-recovers, kind: settles, signal: level, after: storm-passes, target: 1.3, band: 0.05, within: 30min, hold: 20min}
  - {id: clogged-pump-spills, kind: stat, signal: spilled, stat: final, at_least: 1, lane: clogged}
  - id: protection-overrides-manual
    kind: always
    lane: left-in-manual
    when: true_level >= 2.81
    that: safety == overflow and demand == 100
    note: Overflow protection must act in every mode.
