# What `headland stack up --demo` runs. Each is a scenario without start and duration; a farm is 14 days old when the demo starts.
farms:
  - seed: 22
    settings: {name: alder-brook, timezone: America/Chicago, climate: {mean_c: 14, seasonal_swing_c: 4}}
    faults:
      - {at: 5d, sensor: station.air, kind: dead, lasts: 8h}
      - {at: 7d, sensor: bed1.vwc.a, kind: drift, size: 0.01}
      - {at: 9d, sensor: bed3.temp.a, kind: stuck}
      - {at: 11d, sensor: bed1.temp.c, kind: rail, size: -127, lasts: 6h}
      - {at: 12d, sensor: station.wind, kind: dead}
  - seed: 5  # a hill farm that has frosty nights in any month
    settings:
      name: North/2
      latitude: 46
      longitude: 8
      timezone: Europe/Zurich
      climate: {mean_c: 5, seasonal_swing_c: 0, daily_range_c: 14, variability_c: 2, wind_m_s: 1.5}
      station: [air_temperature, relative_humidity, dew_point, wind_speed, solar_radiation, rain]
      beds: [{name: North/2}, {name: orchard, soil: silt_loam, irrigation_mm: 15}]
      trough: {}
      well: true
    faults:
      - {at: 10d, sensor: orchard.vwc.b, kind: bias, size: -0.06}
      - {at: 13d, sensor: orchard.temp.a, kind: rail, size: 85}
  - seed: 8  # no faults
    settings:
      name: kowhai-flat
      latitude: -39.6
      longitude: 176.8
      timezone: Pacific/Auckland
      climate: {mean_c: 15, seasonal_swing_c: 5, variability_c: 2}
plants:
  - plant: pump_station
    tick: 10s
    inputs:
      inflow: {value: 0.04, wave: {amplitude: 0.02, peak_at: 6h}, wander: {std: 0.004, over: 30min}}
  - plant: greenhouse
    inputs:
      setpoint: {value: 16, steps: [{at: 6h, value: 20, over: 1h}, {at: 19h, value: 16, over: 1h}]}
      outside: {value: 12, wave: {amplitude: 3, peak_at: 18h}, wander: {std: 0.3, over: 30min}}
