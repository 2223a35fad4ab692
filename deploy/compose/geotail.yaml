state_dir: /var/lib/cassandra/geotail
listen: 0.0.0.0:9480
http:
  token: {env: GEOTAIL_HTTP_TOKEN}
sources:
  - table: fleet.telemetry
    entity: vehicle_id
    time: event_time
    position: {lat: lat, lon: lon}
    bucket: {column: bucket, unit: hour}
    lookup: fleet.vehicles
    views:
      - {kind: latest, name: vehicle_latest_by_depot, group: depot_id, time_as: last_seen}
      - {kind: geohash, name: telemetry_by_geohash}
