# Meters in monthly partitions. They have no position.
# Create the tables with meters.cql, then run `geotail init` and `geotail run` with --config meters.yaml.
cassandra:
  hosts: [127.0.0.1]
cdc_raw: /var/lib/cassandra/cdc_raw
state_dir: /var/lib/geotail
elasticsearch:
  addresses: [http://127.0.0.1:9200]
sources:
  - table: metering.readings_by_meter
    entity: meter_id
    time: reading_time
    bucket: {column: month, unit: month}
    lookup: metering.meters
    views:
      # SELECT * FROM metering.meter_latest_by_feeder WHERE feeder_id = 'north'
      - {kind: latest, name: meter_latest_by_feeder, group: feeder_id, time_as: last_reading_time, flush_interval: 5m}
      # GET /meter_readings/_search?q=watts:>5000 AND feeder_id:north
      - {kind: elasticsearch, name: meter_readings, index_per: month}
