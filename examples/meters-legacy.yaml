# Meters with one ever-growing partition each.
# Create the tables with meters-legacy.cql, then run `geotail init` and `geotail run` with --config meters-legacy.yaml.
cassandra:
  hosts: [127.0.0.1]
cdc_raw: /var/lib/cassandra/cdc_raw
state_dir: /var/lib/geotail
sources:
  - table: grid.readings
    entity: meter_id
    time: reading_time
    lookup: grid.meters
    views:
      - {kind: latest, name: meter_latest_by_feeder, group: feeder_id, time_as: last_reading_time, flush_interval: 5m}
