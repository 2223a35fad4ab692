-- One replica suits a trial on one node. Use your cluster's own replication.
CREATE KEYSPACE IF NOT EXISTS fleet_legacy WITH replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': 1};

CREATE TABLE IF NOT EXISTS fleet_legacy.telemetry (
    vehicle_id uuid,
    event_time timestamp,
    lat double,
    lon double,
    speed int,
    PRIMARY KEY (vehicle_id, event_time)
) WITH cdc = true;

CREATE TABLE IF NOT EXISTS fleet_legacy.vehicles (vehicle_id uuid PRIMARY KEY, depot_id text);
