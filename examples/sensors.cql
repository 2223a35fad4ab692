-- One replica suits a trial on one node. Use your cluster's own replication.
CREATE KEYSPACE IF NOT EXISTS plant WITH replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': 1};

CREATE TABLE IF NOT EXISTS plant.sensor_readings (
    sensor_id uuid,
    bucket_epoch_day int,
    recorded_at timestamp,
    reading_value double,
    metric_type text,
    status_flags text,
    PRIMARY KEY ((sensor_id, bucket_epoch_day), recorded_at)
) WITH CLUSTERING ORDER BY (recorded_at DESC) AND cdc = true;
