name: ten-hour-outage
description: On a lossy link, one bed's node is out of reach for ten hours, and a spike in its backlog is still caught.
plant: farm
settings:
  radio:
    data_rate: 3
    buffer: 144  # twelve hours
    loss: 0.2
    lost_acks: 0.1
    duplicates: 0.05
    delay: 30s
    clock_error_h: 6
    outages:
      - {at: 8d, lasts: 10h, node: bed2}
start: 2026-06-01
duration: 12d
faults:
  - {at: 198h, sensor: bed2.vwc.a, kind: spike, size: 0.06}
lanes:
  small-buffer:
    settings: {radio: {buffer: 48}}
expect:
  - {id: nothing-lost, kind: count, event: lost_readings, equals: 0}
  - {id: silence-noticed, kind: finding, sensor: bed2.temp.a, check: silent, window: {from: 8d}, within: 4h}
  - {id: backlog-assessed, kind: finding, sensor: bed2.vwc.a, check: spike, within: 30min}
  - {id: nobody-blamed, kind: count, event: false_finding, equals: 0}
  - {id: four-hours-is-too-few, kind: count, event: lost_readings, equals: 1, lane: small-buffer}
