name: cold-front
description: The loop absorbs a cold front, while its twin in manual cools with the weather.
plant: greenhouse
start: 2026-02-10T18:00:00Z
duration: 10h
inputs:
  outside:
    value: 10
    steps: [{at: 2h, value: 3, over: 1h}]
    wander: {std: 0.3, over: 30min}
lanes:
  manual:
    inputs: {mode: manual}
expect:
  - {id: loop-holds, kind: stat, signal: true_temperature, stat: std, at_most: 0.3, note: The cold got past the loop.}
  - {id: valve-takes-it, kind: shift, signal: valve, at: 2h, skip: 2h, at_least: 20}
  - {id: heat-to-spare, kind: saturation, signal: demand, at_most: 0.01}
  - {id: twin-cools, kind: shift, signal: true_temperature, at: 2h, skip: 4h, at_most: -6, lane: manual}
  - {id: twin-valve-is-still, kind: stat, signal: valve, stat: std, equals: 0, lane: manual}
  - {id: no-sensor-is-blamed, kind: finding, opens: false}
