name: slow-charger
description: A charger that takes 90 s to obey meets a heavy load, and the manager neither hunts nor loses the fuse.
plant: yard
start: 2026-11-10T17:00:00Z
duration: 1h
settings:
  battery: {power_kw: 0}
  charger: {delay: 90s, readback_lag: 20s}
inputs:
  load_l1: [{at: 10min, value: 3.4}, {at: 20min, value: 0.5}, {at: 21min, value: 5}, {at: 40min, value: 0.5}]
lanes:
  own-balancer:
    settings: {charger: {balancer_a: 25}}
expect:
  - {id: fuse-holds, kind: always, that: fuse == intact}
  - {id: overloads-are-brief, kind: always, that: excess == 0, grace: 93s, note: The limit was exceeded for longer than the response time plus 3 s.}
  - {id: own-overloads-are-briefer, kind: always, that: own_excess == 0, grace: 3s}
  - id: room-is-used
    kind: always
    when: mode == now and vehicle == plugged and room >= 8 and meter_age == 0
    that: true_charger_current >= 6
    grace: 150s
    note: With room for it, charging must start within a minute plus the delay of the charger.
  - {id: no-hunting, kind: count, ticks: raised > 0, at_most: 3}
  - {id: shares-what-is-left, kind: stat, signal: true_charger_current, stat: min, window: [12min, 20min], equals: 9}
  - {id: balancer-is-quicker, kind: count, event: overload, equals: 0, lane: own-balancer}
