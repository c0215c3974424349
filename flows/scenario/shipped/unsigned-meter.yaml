name: unsigned-meter
description: The meter shows export as import, and the manager works out the signs and charges all the same.
plant: yard
start: 2026-06-10T11:00:00Z
duration: 1h
settings:
  battery: {power_kw: 0}
  vehicle: {phases: 1, max_kw: 3.7}
inputs:
  pv: [{at: 0s, value: 16}, {at: 30min, value: 0, over: 2min}]
  load_l1: [{at: 45min, value: 3.3}]
  vehicle: {value: away, steps: [{at: 10min, value: plugged}]}
faults:
  - {at: 5min, kind: unsigned}
expect:
  - {id: fuse-holds, kind: always, that: fuse == intact}
  - {id: overloads-are-brief, kind: always, that: excess == 0, grace: 8s, note: The limit was exceeded for longer than the response time plus 3 s.}
  - {id: own-overloads-are-briefer, kind: always, that: own_excess == 0, grace: 3s}
  - id: room-is-used
    kind: always
    when: mode == now and vehicle == plugged and room >= 8 and meter_age == 0
    that: true_charger_current >= 6
    grace: 65s
    note: With room for it, charging must start within a minute plus the delay of the charger.
  - {id: export-looks-like-import, kind: stat, signal: current_l1, stat: min, window: [5min, 10min], at_least: 20}
  - {id: shows-in-the-sun, kind: visible, within: 1s}
  - {id: hidden-under-cloud, kind: visible, visible: false, window: {from: 33min}}
