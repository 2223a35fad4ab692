# Sensors in daily partitions, grouped by a column of their own.
# Create the tables with sensors.cql, then run `geotail init` and `geotail run` with --config sensors.yaml.
cassandra:
  hosts: [127.0.0.1]
cdc_raw: /var/lib/cassandra/cdc_raw
state_dir: /var/lib/geotail
elasticsearch:
  addresses: [http://127.0.0.1:9200]
sources:
  - table: plant.sensor_readings
    entity: sensor_id
    time: recorded_at
    bucket: {column: bucket_epoch_day, unit: day}
    views:
      # SELECT * FROM plant.sensor_latest_by_metric WHERE metric_type = 'pressure'
      - {kind: latest, name: sensor_latest_by_metric, group: metric_type}
      - {kind: elasticsearch, name: sensor_readings, retention: 7d}
