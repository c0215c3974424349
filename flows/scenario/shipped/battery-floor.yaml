name: battery-floor
description: The battery that made room for the vehicle reaches its floor, and the manager cuts back in time.
plant: yard
start: 2026-11-10T17:00:00Z
duration: 1h
settings:
  battery: {initial_pct: 30}
inputs: {load_l1: 3.2, load_l2: 3, load_l3: 3}
lanes:
  offline:
    outages: [{at: 10min, lasts: 10min, part: battery}]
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
  - {id: floor-is-foreseen, kind: count, event: overload, equals: 0}
  - {id: stops-at-its-floor, kind: stat, signal: battery_charge, stat: min, equals: 10}
  - {id: vehicle-gives-way, kind: shift, signal: true_charger_current, at: 24min, window: {from: 2min}, at_most: -5}
  - {id: falls-back-when-offline, kind: always, that: battery_mode == default and true_battery_power == 0, window: [10min, 20min], grace: 63s, lane: offline}
  - {id: brief-overloads-offline-too, kind: always, that: excess == 0, grace: 8s, lane: offline}
