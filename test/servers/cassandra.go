package servers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

// The Cassandra releases that the project is tested on.
const (
	Cassandra50 = "5.0.9"
	Cassandra41 = "4.1.10"
	Cassandra40 = "4.0.19"
)

// The superuser of a node started with Auth.
const (
	CassandraUser     = "cassandra"
	CassandraPassword = "cassandra"
)

// CassandraOptions vary a node. The zero value is Cassandra 5.0 with a stock
// commit log and cdc_enabled.
type CassandraOptions struct {
	// Version defaults to Cassandra50.
	Version string
	// YAML sets top-level keys of cassandra.yaml, spelled as that version spells them.
	// A nil value removes the key.
	YAML map[string]any
	// JVMFlags come last, so they override ours.
	JVMFlags []string
	// HeapMB defaults to 1024.
	HeapMB int
	// FullJIT gives the JVM its optimising compiler, as benchmarks must.
	FullJIT bool
	// Restartable allows Start after Stop or Kill. Without it the node does not flush
	// its system tables, which makes start-up and DDL much faster.
	Restartable bool
	// Auth turns on passwords and permissions.
	Auth bool
	// TLS makes clients use TLS (4.1 and later); see Set.Certificates.
	TLS bool
	// ClientCerts implies TLS, and makes clients show a certificate.
	ClientCerts bool
}

func (o CassandraOptions) usesTLS() bool { return o.TLS || o.ClientCerts }
func (o CassandraOptions) is40() bool    { return strings.HasPrefix(o.Version, "4.0.") }

// Cassandra is one node. Its addresses and directories stay the same across restarts.
type Cassandra struct {
	server

	Version    string
	Host       string
	Port       int // for CQL
	DataCentre string
	Dir        string // holds cassandra.yaml, data, commitlog and cdc_raw
	CDCRaw     string
	Java       string // the path of the java command; javac is beside it
	ClassPath  string
	// Certificates is nil unless the node uses TLS.
	Certificates *Certificates

	set     *Set
	options CassandraOptions
	place   placement
	jmxPort int
	agent   string
	archive classArchive
}

// placement is where a node stands in its ring.
type placement struct {
	host            string // for clients and peers
	listenHost      string // differs from host if peers come through a proxy
	clientProxyHost string // what the node tells clients its address is, if not host
	dataCentre      string // empty for SimpleSnitch
	seed            string
	cqlPort         int
	storagePort     int
	bootstrap       bool
}

// Cassandra starts a lone node on 127.0.0.1 and waits until it answers CQL.
func (s *Set) Cassandra(ctx context.Context, options CassandraOptions) (*Cassandra, error) {
	return s.startLoneNode(ctx, options, "")
}

func (s *Set) startLoneNode(ctx context.Context, options CassandraOptions, clientProxyHost string) (*Cassandra, error) {
	place := placement{host: loopback, listenHost: loopback, seed: loopback, clientProxyHost: clientProxyHost}
	if err := assignPorts(&place.cqlPort, &place.storagePort); err != nil {
		return nil, err
	}
	node, err := s.newCassandra(ctx, options, place)
	if err != nil {
		return nil, err
	}
	if err := node.Start(ctx); err != nil {
		return nil, err
	}
	return node, nil
}

func (s *Set) newCassandra(ctx context.Context, options CassandraOptions, place placement) (*Cassandra, error) {
	options.Version = cmp.Or(options.Version, Cassandra50)
	javaVersion := 17
	if options.is40() {
		javaVersion = 11
		if options.usesTLS() {
			return nil, errors.New("TLS needs Cassandra 4.1 or later, which reads PEM files")
		}
	}
	java, err := findJDK(ctx, javaVersion, javaVersion)
	if err != nil {
		return nil, err
	}
	home, err := fetchCassandra(ctx, options.Version)
	if err != nil {
		return nil, err
	}
	agents, _ := filepath.Glob(filepath.Join(home, "lib", "jamm-*.jar"))
	if len(agents) == 0 {
		return nil, fmt.Errorf("%s has no jamm jar: remove it to fetch it again", home)
	}
	dir, err := s.TempDir("cassandra")
	if err != nil {
		return nil, err
	}
	c := &Cassandra{
		Version: options.Version, Host: place.host, Port: place.cqlPort,
		DataCentre: cmp.Or(place.dataCentre, "datacenter1"),
		Dir:        dir, CDCRaw: filepath.Join(dir, "cdc_raw"),
		Java: java.java(), ClassPath: filepath.Join(home, "lib", "*"),
		set: s, options: options, place: place, agent: agents[0],
	}
	c.name = fmt.Sprintf("Cassandra %s at %s", c.Version, c.Address())
	c.LogFile = filepath.Join(dir, "cassandra.log")
	c.archive = classArchive{jdk: java, classPath: c.ClassPath, home: home, recording: filepath.Join(dir, "classes.list")}
	if options.usesTLS() {
		if c.Certificates, err = s.Certificates(); err != nil {
			return nil, err
		}
	}
	return c, errors.Join(assignPorts(&c.jmxPort), os.Mkdir(c.CDCRaw, 0o755), s.Own(c.Kill))
}

// Address is the node's host:port for CQL.
func (c *Cassandra) Address() string { return hostPort(c.Host, c.Port) }

// Start starts a node that is not running, on the data it has, and waits until it
// answers CQL. Any changes are applied as CassandraOptions.YAML is, and they last.
func (c *Cassandra) Start(ctx context.Context, changes ...map[string]any) error {
	if c.PID() != 0 && !c.options.Restartable {
		return fmt.Errorf("start %s again: set CassandraOptions.Restartable, or it may have lost its schema", c.name)
	}
	overrides := map[string]any{}
	maps.Copy(overrides, c.options.YAML)
	for _, change := range changes {
		maps.Copy(overrides, change)
	}
	c.options.YAML = overrides
	if err := c.writeConfig(); err != nil {
		return err
	}
	archiveFlag, err := c.archive.flag(ctx)
	if err != nil {
		return err
	}
	cmd := exec.Command(c.Java, slices.Concat(c.JavaFlags(), c.serverFlags(), []string{archiveFlag}, c.options.JVMFlags,
		[]string{"-cp", c.ClassPath, "org.apache.cassandra.service.CassandraDaemon"})...)
	cmd.Dir = c.Dir
	if err := c.launch(ctx, cmd, c.answers); err != nil {
		return err
	}
	return c.archive.keepRecording()
}

func (c *Cassandra) answers(ctx context.Context) error {
	// The driver is slow to give up on a closed port.
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.Address())
	if err != nil {
		return err
	}
	_ = conn.Close()
	return c.onNode(func(session *gocql.Session) error {
		return session.Query("SELECT key FROM system.local").ExecContext(ctx)
	})
}

// onNode calls use with a session that has this node as its only coordinator.
func (c *Cassandra) onNode(use func(*gocql.Session) error) error {
	config := c.ClusterConfig()
	config.HostFilter = gocql.WhiteListHostFilter(c.Host)
	config.PoolConfig.HostSelectionPolicy = gocql.RoundRobinHostPolicy()
	session, err := config.CreateSession()
	if err != nil {
		return err
	}
	defer session.Close()
	return use(session)
}

// ClusterConfig returns driver settings for the node's data centre: token-aware,
// at LOCAL_QUORUM, as the superuser, with TLS if the node wants it.
func (c *Cassandra) ClusterConfig() *gocql.ClusterConfig {
	config := gocql.NewCluster(c.Host)
	config.Port = c.Port
	config.ProtoVersion = 4
	config.Consistency = gocql.LocalQuorum
	config.Timeout = time.Minute
	config.ReconnectInterval = 500 * time.Millisecond
	config.PoolConfig.HostSelectionPolicy = gocql.TokenAwareHostPolicy(gocql.DCAwareRoundRobinPolicy(c.DataCentre))
	if c.place.clientProxyHost != "" {
		config.AddressTranslator = gocql.AddressTranslatorFunc(func(_ net.IP, port int) (net.IP, int) {
			return net.ParseIP(c.Host), port
		})
	}
	if c.options.Auth {
		config.Authenticator = gocql.PasswordAuthenticator{Username: CassandraUser, Password: CassandraPassword}
	}
	if c.Certificates != nil {
		config.SslOpts = &gocql.SslOptions{Config: c.Certificates.ClientConfig(), EnableHostVerification: true}
	}
	return config
}

// Session connects with ClusterConfig. Closing the Set closes it.
func (c *Cassandra) Session() (*gocql.Session, error) {
	session, err := c.ClusterConfig().CreateSession()
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", c.name, err)
	}
	return session, c.set.Own(session.Close)
}

// Nodetool runs nodetool against the node and returns what it printed.
func (c *Cassandra) Nodetool(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, c.Java, slices.Concat(c.JavaFlags(), quickStartFlags, []string{
		"-Xmx128m", "-XX:+UseSerialGC", "-XX:-PrintWarnings", "-Duser.home=" + c.Dir, "-cp", c.ClassPath,
		"org.apache.cassandra.tools.NodeTool", "-h", loopback, "-p", strconv.Itoa(c.jmxPort),
	}, args)...)
	return runTool(cmd)
}
