package servers

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const logbackConfig = `<configuration>
  <appender name="console" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%-5level %date{HH:mm:ss.SSS} [%thread] %logger{0} - %msg%n</pattern></encoder>
  </appender>
  <root level="${geotail.log.level:-WARN}"><appender-ref ref="console"/></root>
</configuration>
`

// openedPackages are the parts of the JDK that Cassandra reaches into.
const openedPackages = `java.base/java.io java.base/java.lang java.base/java.lang.module java.base/java.lang.reflect
	java.base/java.math java.base/java.net java.base/java.nio java.base/java.util java.base/java.util.concurrent
	java.base/java.util.concurrent.atomic java.base/jdk.internal.loader java.base/jdk.internal.math
	java.base/jdk.internal.misc java.base/jdk.internal.module java.base/jdk.internal.ref java.base/jdk.internal.reflect
	java.base/jdk.internal.util.jar java.base/sun.nio.ch java.management/com.sun.jmx.remote.security
	java.rmi/sun.rmi.registry java.rmi/sun.rmi.server java.sql/java.sql jdk.management/com.sun.management.internal`

// JavaFlags are what a JVM needs to run Cassandra's classes with this node's
// settings. A harness adds -cp ClassPath and its main class; the node need not be running.
func (c *Cassandra) JavaFlags() []string {
	flags := []string{
		"-javaagent:" + c.agent,
		"-Djdk.attach.allowAttachSelf=true",
		"-Djava.io.tmpdir=" + c.Dir,
		"-Dcassandra.storagedir=" + c.Dir,
		"-Dcassandra.config=" + c.fileURL("cassandra.yaml"),
		"-Dlogback.configurationFile=" + c.fileURL("logback.xml"),
	}
	for _, name := range strings.Fields(openedPackages) {
		flags = append(flags, "--add-opens="+name+"=ALL-UNNAMED")
	}
	return flags
}

func (c *Cassandra) serverFlags() []string {
	ringDelayMS := 1000
	if c.place.bootstrap {
		ringDelayMS = 4000 // gossip must tell every peer of the new ranges within this time
	}
	return append(jvmFlags(c.options.HeapMB, c.options.FullJIT),
		"-XX:+UseParallelGC",
		"-Djava.net.preferIPv4Stack=true",
		"-Dgeotail.log.level=INFO",
		"-Dcassandra-foreground=yes",
		"-Dcassandra-rackdc.properties="+c.fileURL("cassandra-rackdc.properties"),
		"-Dcassandra.jmx.local.port="+strconv.Itoa(c.jmxPort),
		"-Dcassandra.unsafesystem="+strconv.FormatBool(!c.options.Restartable),
		"-Dcassandra.ring_delay_ms="+strconv.Itoa(ringDelayMS),
		"-Dcassandra.skip_wait_for_gossip_to_settle=0",
		"-Dcassandra.shutdown_announce_in_ms=100",
		"-Dcassandra.superuser_setup_delay_ms=0",
		"-Dcassandra.auth_bcrypt_gensalt_log2_rounds=4",
	)
}

func (c *Cassandra) fileURL(name string) string {
	return (&url.URL{Scheme: "file", Path: filepath.Join(c.Dir, name)}).String()
}

func (c *Cassandra) writeConfig() error {
	settings, err := marshalSettings(c.settings(), c.options.YAML)
	if err != nil {
		return err
	}
	return writeFiles(c.Dir, map[string]string{
		"cassandra.yaml":              settings,
		"logback.xml":                 logbackConfig,
		"cassandra-rackdc.properties": "dc=" + c.DataCentre + "\nrack=rack1\n",
	})
}

// settings are those of the stock cassandra.yaml that have no default in the
// server, with the node's addresses and cdc_enabled.
func (c *Cassandra) settings() map[string]any {
	settings := map[string]any{
		"cluster_name":    "geotail",
		"num_tokens":      16,
		"partitioner":     "org.apache.cassandra.dht.Murmur3Partitioner",
		"endpoint_snitch": "SimpleSnitch",
		"seed_provider": []map[string]any{{
			"class_name": "org.apache.cassandra.locator.SimpleSeedProvider",
			"parameters": []map[string]string{{"seeds": hostPort(c.place.seed, c.place.storagePort)}},
		}},
		"listen_address":        c.place.listenHost,
		"broadcast_address":     c.Host,
		"rpc_address":           c.Host,
		"broadcast_rpc_address": cmp.Or(c.place.clientProxyHost, c.Host),
		"storage_port":          c.place.storagePort,
		"native_transport_port": c.Port,
		"auto_bootstrap":        c.place.bootstrap,
		"auto_snapshot":         false,
		"commitlog_sync":        "periodic",
		"cdc_enabled":           true,
	}
	// Cassandra refuses a period in the other sync modes.
	if mode, changed := c.options.YAML["commitlog_sync"]; !changed || mode == "periodic" {
		if c.options.is40() {
			settings["commitlog_sync_period_in_ms"] = 10000
		} else {
			settings["commitlog_sync_period"] = "10000ms"
		}
	}
	if c.place.dataCentre != "" {
		settings["endpoint_snitch"] = "GossipingPropertyFileSnitch"
	}
	if c.options.Auth {
		settings["authenticator"] = "PasswordAuthenticator"
		settings["authorizer"] = "CassandraAuthorizer"
	}
	if c.Certificates != nil {
		settings["client_encryption_options"] = map[string]any{
			"enabled":             true,
			"optional":            false,
			"require_client_auth": c.options.ClientCerts,
			"keystore":            c.Certificates.serverKeyAndCert,
			"truststore":          c.Certificates.CA,
			"ssl_context_factory": map[string]string{"class_name": "org.apache.cassandra.security.PEMBasedSslContextFactory"},
		}
	}
	return settings
}

// marshalSettings lays overrides over settings, where nil removes a key.
func marshalSettings(settings, overrides map[string]any) (string, error) {
	maps.Copy(settings, overrides)
	maps.DeleteFunc(settings, func(_ string, value any) bool { return value == nil })
	text, err := yaml.Marshal(settings)
	if err != nil {
		return "", fmt.Errorf("write the server's settings: %w", err)
	}
	return string(text), nil
}
