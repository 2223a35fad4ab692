CREATE KEYSPACE IF NOT EXISTS fleet WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};

CREATE TABLE IF NOT EXISTS fleet.telemetry (
    vehicle_id uuid, bucket text, event_time timestamp, lat double, lon double, speed int,
    PRIMARY KEY ((vehicle_id, bucket), event_time)
) WITH CLUSTERING ORDER BY (event_time DESC) AND cdc = true;

CREATE TABLE IF NOT EXISTS fleet.vehicles (vehicle_id uuid PRIMARY KEY, depot_id text);
