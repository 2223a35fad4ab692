-- One replica suits a trial on one node. Use your cluster's own replication.
CREATE KEYSPACE IF NOT EXISTS metering WITH replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': 1};

CREATE TABLE IF NOT EXISTS metering.readings_by_meter (
    meter_id uuid,
    month text, -- as 2026-03
    reading_time timestamp,
    watts int,
    PRIMARY KEY ((meter_id, month), reading_time)
) WITH default_time_to_live = 63072000 AND cdc = true;

CREATE TABLE IF NOT EXISTS metering.meters (meter_id uuid PRIMARY KEY, feeder_id text);
