# The fleet with one ever-growing partition for each vehicle.
# Create the tables with fleet-legacy.cql, then run `geotail init` and `geotail run` with --config fleet-legacy.yaml.
cassandra:
  hosts: [127.0.0.1]
cdc_raw: /var/lib/cassandra/cdc_raw
state_dir: /var/lib/geotail
elasticsearch:
  addresses: [http://127.0.0.1:9200]
sources:
  - table: fleet_legacy.telemetry
    entity: vehicle_id
    time: event_time
    position: {lat: lat, lon: lon}
    lookup: fleet_legacy.vehicles
    views:
      - {kind: latest, name: vehicle_latest_by_depot, group: depot_id, time_as: last_seen, columns: [lat, lon]}
      - {kind: geohash, name: telemetry_by_geohash, retention: 30d}
      - {kind: elasticsearch, name: legacy_telemetry, retention: 30d}
