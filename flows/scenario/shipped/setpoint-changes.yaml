name: setpoint-changes
description: Each change of setpoint settles, even one so large that the valve saturates.
plant: greenhouse
start: 2026-02-10
duration: 18h
inputs:
  setpoint:
    value: 16
    steps:
      - {at: 1h, value: 18}
      - {at: 5h, value: 28, id: boost}
      - {at: 10h, value: 22}
      - {at: 14h, value: 20, over: 30min}
restarts:
  - {at: 9h}
expect:
  - {id: each-settles, kind: settles, signal: temperature, band: 0.3, within: 2h, hold: 90min}
  - {id: boost-saturates, kind: saturation, signal: valve, window: [5h, 6h], at_least: 0.2}
  - {id: no-windup, kind: stat, signal: true_temperature, stat: max, at_most: 28.5, note: The integral wound up while the valve was wide open.}
  - {id: restart-is-bumpless, kind: always, that: true_temperature > 27.9, window: [9h, 10h]}
