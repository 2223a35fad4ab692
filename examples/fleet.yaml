# Vehicles that report their position, in hourly partitions. Their depots are in a registry.
# Create the tables with fleet.cql, then run `geotail init` and `geotail run` with --config fleet.yaml.
cassandra:
  hosts: [127.0.0.1]
cdc_raw: /var/lib/cassandra/cdc_raw
state_dir: /var/lib/geotail
elasticsearch:
  addresses: [http://127.0.0.1:9200]
sources:
  - table: fleet.telemetry
    entity: vehicle_id
    time: event_time
    position: {lat: lat, lon: lon}
    bucket: {column: bucket, unit: hour}
    lookup: fleet.vehicles
    views:
      # SELECT * FROM fleet.vehicle_latest_by_depot WHERE depot_id = 'london'
      - kind: latest
        name: vehicle_latest_by_depot
        group: depot_id
        time_as: last_seen
        columns: [lat, lon]
      # geotail query box --lat 51.4:51.6
      - {kind: geohash, name: telemetry_by_geohash}
      # GET /telemetry/_search, with the geo_point `location` and the registry's depot_id
      - {kind: elasticsearch, name: telemetry}
