-- One replica suits a trial on one node. Use your cluster's own replication.
CREATE KEYSPACE IF NOT EXISTS fleet WITH replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': 1};

CREATE TABLE IF NOT EXISTS fleet.telemetry (
    vehicle_id uuid,
    bucket text, -- the hour, as 2024-05-01T13
    event_time timestamp,
    lat double,
    lon double,
    speed int,
    PRIMARY KEY ((vehicle_id, bucket), event_time)
) WITH CLUSTERING ORDER BY (event_time DESC) AND cdc = true;

CREATE TABLE IF NOT EXISTS fleet.vehicles (vehicle_id uuid PRIMARY KEY, depot_id text);
