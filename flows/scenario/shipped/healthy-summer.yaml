name: healthy-summer
description: A summer of storms, dry spells and irrigation in which no sensor fails, so any finding is false.
plant: farm
settings:
  beds:
    - {name: bed1}
    - {name: bed2, soil: clay_loam, probe_depths_m: [0.05, 0.2, 0.6]}
    - {name: bed3, soil: sand, probe_depths_m: [0.1], irrigation_mm: 10, irrigation_logged: false}
    - {name: bed4, irrigation_mm: 20}
start: 2026-06-01
duration: 90d
expect:
  - {id: nothing-opens, kind: finding, opens: false, note: No sensor fails here.}
  - {id: no-frost-warning, kind: finding, check: frost, opens: false}
  - {id: it-storms, kind: stat, signal: station.rain, stat: max, at_least: 1}
  - {id: the-sand-is-watered, kind: stat, signal: true_bed3.vwc.a, stat: min, at_least: 0.05}
