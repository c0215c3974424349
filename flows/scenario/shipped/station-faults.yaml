name: station-faults
description: A lone weather station and its bed, with each of their faults in turn.
plant: farm
settings:
  station: [air_temperature, relative_humidity, wind_speed, wind_direction, solar_radiation, air_pressure, rain, battery_voltage]
  rain_cumulative: true
  beds:
    - {name: bed, probe_depths_m: [0.1], irrigation_mm: 20, tension: true}
start: 2026-02-15
duration: 180d
tick: 30min
faults:
  - {at: 10d, sensor: station.air, kind: unsigned, size: 256, lasts: 3d}
  - {at: 22d, sensor: station.air, kind: floor, size: 2, lasts: 14d}
  - {at: 50d, sensor: station.air, kind: stale, lasts: 12h}
  - {at: 55d, sensor: station.wind, kind: rail, size: 0, lasts: 3d}
  - {at: 60d, sensor: station.vane, kind: stuck, lasts: 3d}
  - {at: 65d, sensor: station.air, kind: indoors, lasts: 5d}
  - {at: 75d, sensor: station.rh, kind: saturates, size: 35, lasts: 20d}
  - {at: 100d, sensor: station.solar, kind: gain, size: 0.6, lasts: 30d}
  - {at: 110d, sensor: station.rain, kind: phantom, size: 6}
  - {at: 135d, sensor: station.air, kind: sun_heated, size: 8, lasts: 20d}
  - {at: 140d, sensor: bed.irrigation, kind: no_flow}
  - {at: 170d, sensor: station.battery, kind: drift, size: -0.25}
expect:
  - {id: quiet-at-first, kind: finding, opens: false, window: {to: 10d}}
  - {id: unsigned, kind: finding, sensor: station.air, check: range, window: {from: 10d}, within: 3d}
  - {id: floor, kind: finding, sensor: station.air, check: floor, window: {from: 22d}, within: 14d}
  - {id: stale, kind: finding, sensor: station.air, check: stuck, window: {from: 50d}, within: 2h}
  - {id: stalled, kind: finding, sensor: station.wind, check: stuck, window: {from: 55d}, within: 2d}
  - {id: vane, kind: finding, sensor: station.vane, check: stuck, window: {from: 60d}, within: 1d}
  - {id: no-flow, kind: finding, sensor: bed.irrigation, check: irrigation, within: 30d}
  - {id: battery, kind: finding, sensor: station.battery, check: battery, window: {from: 170d}, within: 7d}
