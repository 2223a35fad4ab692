# geotail as a sidecar of a Cassandra StatefulSet. Copy the geotail container and its volume into your own.
#
# A pod is in service only while all its containers are ready, so geotail's must always be:
# it has no probes and no memory limit, its ConfigMap and Secret are optional, and a shell loop
# outlives the daemon. Watch it with deploy/alerts.yml instead.
apiVersion: v1
kind: ConfigMap
metadata:
  name: geotail
data:
  geotail.yaml: |
    state_dir: /var/lib/cassandra/geotail
    listen: 0.0.0.0:9480
    http:
      token: {env: GEOTAIL_HTTP_TOKEN}
    sources:
      - table: fleet.telemetry
        entity: vehicle_id
        time: event_time
        position: {lat: lat, lon: lon}
        views:
          - {kind: geohash, name: telemetry_by_geohash}
---
apiVersion: v1
kind: Service
metadata:
  name: cassandra
spec:
  clusterIP: None
  selector: {app: cassandra}
  ports:
    - {name: cql, port: 9042}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cassandra
spec:
  serviceName: cassandra
  replicas: 3
  selector:
    matchLabels: {app: cassandra}
  template:
    metadata:
      labels: {app: cassandra}
    spec:
      terminationGracePeriodSeconds: 120
      containers:
        - name: cassandra
          image: cassandra:5.0
          args:
            - bash
            - -c
            - |
              sed -i 's/^cdc_enabled:.*/cdc_enabled: true/' /etc/cassandra/cassandra.yaml
              # The first node has no seed to resolve until it is ready itself.
              getent hosts cassandra-0.cassandra && export CASSANDRA_SEEDS=cassandra-0.cassandra
              getent hosts cassandra-1.cassandra && export CASSANDRA_SEEDS=cassandra-1.cassandra
              exec docker-entrypoint.sh cassandra -f
          ports:
            - {name: cql, containerPort: 9042}
          readinessProbe:
            tcpSocket: {port: cql}
          volumeMounts:
            - {name: data, mountPath: /var/lib/cassandra}

        - name: geotail
          image: geotail:local # build it from the Dockerfile, and push it to a registry that the nodes can rely on
          imagePullPolicy: IfNotPresent
          command:
            - sh
            - -c
            - |
              trap 'kill $!; wait; exit 0' TERM
              while true; do
                geotail run & wait $!
                sleep 5 & wait $!
              done
          envFrom:
            # kubectl create secret generic geotail --from-literal GEOTAIL_HTTP_TOKEN=...
            - secretRef: {name: geotail, optional: true}
          ports:
            - {name: geotail, containerPort: 9480}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          securityContext:
            runAsUser: 999 # Cassandra's
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            # One mount holds cdc_raw and state_dir, so that segments are linked and not copied.
            - {name: data, mountPath: /var/lib/cassandra}
            - {name: geotail, mountPath: /etc/geotail, readOnly: true}
      volumes:
        - name: geotail
          configMap: {name: geotail, optional: true}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
