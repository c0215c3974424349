name: dry-run-trip
description: A pump left on in manual empties the basin, and protection stops it until the water is back.
plant: pump_station
start: 2026-03-02
duration: 1h
inputs:
  inflow: [{at: 0s, value: 0.01}, {at: 10min, value: 0}, {at: 35min, value: 0.02}]
  manual_demand: 60
  mode: [{at: 10min, value: manual}, {at: 30min, value: auto}]
restarts:
  - {at: 20min}
expect:
  - {id: trips-once, kind: count, event: dry_run_trip, equals: 1}
  - {id: never-dry, kind: stat, signal: true_level, stat: min, at_least: 0.27, note: The pump ran with its inlet in the air.}
  - {id: stopped-while-tripped, kind: always, when: safety == dry_run, that: demand == 0}
  - {id: trip-survives-restart, kind: always, that: safety == dry_run, window: [20min, 35min]}
  - {id: clears-by-itself, kind: stat, signal: safety, stat: final, equals: clear}
  - {id: pumping-again, kind: stat, signal: demand, stat: final, at_least: 15}
