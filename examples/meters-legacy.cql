-- One replica suits a trial on one node. Use your cluster's own replication.
CREATE KEYSPACE IF NOT EXISTS grid WITH replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': 1};

CREATE TABLE IF NOT EXISTS grid.readings (
    meter_id uuid,
    reading_time timestamp,
    watts int,
    PRIMARY KEY (meter_id, reading_time)
) WITH cdc = true;

CREATE TABLE IF NOT EXISTS grid.meters (meter_id uuid PRIMARY KEY, feeder_id text);
