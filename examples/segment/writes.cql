CREATE TABLE fleet.telemetry (
    vehicle_id uuid, bucket text, event_time timestamp, lat double, lon double, speed int,
    PRIMARY KEY ((vehicle_id, bucket), event_time)
) WITH CLUSTERING ORDER BY (event_time DESC) AND cdc = true;
CREATE TYPE fleet.driver (name text, badge int);
CREATE TABLE fleet.shifts (
    depot_id text, shift int, manager text STATIC, driver driver, stops list<text>, tags set<text>, fares map<text, decimal>,
    PRIMARY KEY (depot_id, shift)
) WITH cdc = true;
CREATE TABLE fleet.trips (depot_id text PRIMARY KEY, total counter) WITH cdc = true;

INSERT INTO fleet.telemetry (vehicle_id, bucket, event_time, lat, lon, speed)
    VALUES (5f0c7a52-8d1e-4b7a-9c3e-2a6d41f0b901, '2024-05-01T13', '2024-05-01T13:00:00Z', 51.5074, -0.1278, 31)
    USING TIMESTAMP 1714568400000000;
INSERT INTO fleet.telemetry (vehicle_id, bucket, event_time, lat, lon, speed)
    VALUES (5f0c7a52-8d1e-4b7a-9c3e-2a6d41f0b901, '2024-05-01T13', '2024-05-01T13:00:30Z', 51.5081, -0.1246, 28)
    USING TIMESTAMP 1714568430000000 AND TTL 86400;
UPDATE fleet.telemetry USING TIMESTAMP 1714568440000000 SET lat = 51.5075, speed = null
    WHERE vehicle_id = 5f0c7a52-8d1e-4b7a-9c3e-2a6d41f0b901 AND bucket = '2024-05-01T13' AND event_time = '2024-05-01T13:00:00Z';
DELETE FROM fleet.telemetry USING TIMESTAMP 1714568450000000
    WHERE vehicle_id = 5f0c7a52-8d1e-4b7a-9c3e-2a6d41f0b901 AND bucket = '2024-05-01T13' AND event_time = '2024-05-01T13:00:30Z';
DELETE FROM fleet.telemetry USING TIMESTAMP 1714568460000000
    WHERE vehicle_id = 5f0c7a52-8d1e-4b7a-9c3e-2a6d41f0b901 AND bucket = '2024-05-01T13' AND event_time >= '2024-05-01T13:30:00Z';
DELETE FROM fleet.telemetry USING TIMESTAMP 1714568470000000
    WHERE vehicle_id = 5f0c7a52-8d1e-4b7a-9c3e-2a6d41f0b901 AND bucket = '2024-05-01T12';

INSERT INTO fleet.shifts (depot_id, shift, manager, driver, stops, tags, fares)
    VALUES ('camden', 1, 'Zoë', {name: 'Ade', badge: 7}, ['Euston', 'Angel'], {'night'}, {'adult': 1.75})
    USING TIMESTAMP 1714568480000000;
UPDATE fleet.shifts USING TIMESTAMP 1714568490000000 SET driver.badge = 8, stops = null, tags = tags - {'night'}, fares['child'] = 0.00
    WHERE depot_id = 'camden' AND shift = 1;
UPDATE fleet.trips SET total = total + 3 WHERE depot_id = 'camden';
