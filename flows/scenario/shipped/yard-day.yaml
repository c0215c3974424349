name: yard-day
description: A day of milking, sunshine and charging behind 25 A fuses, with a silent meter and a restart.
plant: yard
start: 2026-06-10
duration: 1d
settings:
  vehicle: {needs_kwh: 60}
inputs:
  load_l1:  # the milking machine and the milk cooler
    value: 0.6
    steps: [{at: 5h, value: 3.6}, {at: 6.5h, value: 0.6}, {at: 17h, value: 3.6}, {at: 19h, value: 0.6}]
    wander: {std: 0.1, over: 10min}
  load_l2:  # the water heater
    value: 0.4
    steps: [{at: 5.5h, value: 4.8}, {at: 6h, value: 0.4}, {at: 18h, value: 4.8}, {at: 18.5h, value: 0.4}]
  pv: {value: 1, wave: {amplitude: 8, peak_at: 12h}, wander: {std: 0.4, over: 15min}}
  vehicle: {value: away, steps: [{at: 4h, value: plugged}, {at: 14h, value: away}, {at: 16.5h, value: plugged}]}
  mode: [{at: 7h, value: surplus}, {at: 16h, value: now}]
outages:
  - {at: 20h, lasts: 10min, part: meter}
restarts:
  - {at: 21h}
lanes:
  forgetful:
    settings: {manager: {remembers: false}}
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
  - {id: blind-raises-nothing, kind: always, when: meter_age > 60, that: raised == 0 and command <= 6}
  - {id: surplus-only, kind: always, when: mode == surplus and true_charger_current > 0, that: grid_power < 0.5, grace: 1min}
  - {id: surplus-is-used, kind: stat, signal: true_charger_current, stat: mean, window: [10h, 14h], at_least: 8}
  - {id: restart-goes-unnoticed, kind: stat, signal: true_charger_current, stat: min, window: [21h, 21.1h], at_least: 15}
  - {id: forgetting-would-show, kind: stat, signal: true_charger_current, stat: min, window: [21h, 21.1h], equals: 0, lane: forgetful}
  - {id: full-by-midnight, kind: stat, signal: vehicle, stat: final, equals: full}
