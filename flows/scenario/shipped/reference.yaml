name: reference
description: The reference farm through a spring on a lossy link, with no fault, so any finding but frost is false.
plant: farm
settings:
  layout: reference
  timezone: America/Chicago
start: 2007-03-25  # so that a real record of the Easter freeze can stand in: --weather FILE
duration: 37d
expect:
  - {id: nobody-blamed, kind: finding, opens: false}
  - {id: frost-comes, kind: count, event: frost, at_least: 1}
  - {id: frost-is-warned, kind: count, event: missed_frost, equals: 0}
  - {id: nothing-lost, kind: count, event: lost_readings, equals: 0}
  - {id: stock-have-water, kind: stat, signal: trough.level, stat: min, at_least: 0.3}
