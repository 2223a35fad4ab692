package rig

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/geotail/geotail/test/servers"
)

// The names of the views of FleetSources. Its alias is the keyspace's name.
const (
	FleetLatest  = "vehicle_latest_by_depot"
	FleetGeohash = "telemetry_by_geohash"
)

// FleetSources returns Options.Sources for the three views of a keyspace made by fleet.CreateSchema.
func FleetSources(keyspace string) string {
	return FleetTables(keyspace) + "    - {kind: elasticsearch, name: " + keyspace + "}\n"
}

// FleetTables is FleetSources without the elasticsearch view.
func FleetTables(keyspace string) string {
	return FleetSource(keyspace,
		"{kind: latest, name: "+FleetLatest+", group: depot_id, time_as: last_seen, columns: [lat, lon]}",
		"{kind: geohash, name: "+FleetGeohash+"}")
}

// FleetSource returns Options.Sources for the fleet with the given views, each a line of YAML.
func FleetSource(keyspace string, views ...string) string {
	return fmt.Sprintf(`- table: %s.telemetry
  entity: vehicle_id
  time: event_time
  position: {lat: lat, lon: lon}
  bucket: {column: bucket, unit: hour}
  lookup: %[1]s.vehicles
  views:
    - %s
`, keyspace, strings.Join(views, "\n    - "))
}

// Options describe a site's config file. Only Sources is needed.
type Options struct {
	// Sources is the YAML list under `sources:`.
	Sources string
	// Extra is more top-level YAML.
	Extra string

	// Node is whose log is followed; the bed's by default.
	Node *servers.Cassandra
	// Address is the host:port to connect to, such as a proxy's; Node's by default.
	Address string
	// Cassandra is more keys of the cassandra block, as in "username: a, password: b".
	Cassandra string
	// SearchURL is the bed's Elasticsearch by default.
	SearchURL string
	// Elasticsearch is more keys of the elasticsearch block.
	Elasticsearch string

	// RealCDCRaw gives the site the node's own cdc_raw, which its daemon then frees, so
	// no other site may follow that node meanwhile. By default a site gets a directory
	// of its own, with links to the node's segments from the live one onwards.
	RealCDCRaw bool
	// Env is added to the environment of each process, as KEY=VALUE.
	Env []string
}

// Site is one installation of geotail: a config file, a state directory and at most one daemon.
type Site struct {
	Dir        string
	ConfigFile string
	StateDir   string
	CDCRaw     string
	// URL is where the daemon listens, with no slash at the end.
	URL string
	// LogFile holds what the site's daemons have printed.
	LogFile string

	bed     *Bed
	options Options
	links   *links // nil with RealCDCRaw

	mu     sync.Mutex
	daemon *Process
}

// NewSite writes a config file. Make a site before the writes that its daemon is to see.
func (b *Bed) NewSite(options Options) (*Site, error) {
	options.Node = cmp.Or(options.Node, b.Node)
	dir, err := b.Set.TempDir("site")
	if err != nil {
		return nil, err
	}
	port, err := servers.FreePort()
	if err != nil {
		return nil, err
	}
	s := &Site{
		Dir: dir, ConfigFile: filepath.Join(dir, "geotail.yaml"), StateDir: filepath.Join(dir, "state"),
		CDCRaw: options.Node.CDCRaw, URL: fmt.Sprintf("http://127.0.0.1:%d", port), LogFile: filepath.Join(dir, "daemon.log"),
		bed: b, options: options,
	}
	if !options.RealCDCRaw {
		s.CDCRaw = filepath.Join(dir, "cdc_raw")
		if s.links, err = startLinks(options.Node.CDCRaw, s.CDCRaw); err != nil {
			return nil, err
		}
	}
	if err := b.Set.Own(s.Close); err != nil {
		return nil, err
	}
	return s, s.SetSources(options.Sources)
}

// SetSources rewrites the config file with other sources. A running daemon keeps the old ones.
func (s *Site) SetSources(sources string) error {
	o := s.options
	host, port, err := net.SplitHostPort(cmp.Or(o.Address, o.Node.Address()))
	if err != nil {
		return err
	}
	text := fmt.Sprintf("cassandra: {hosts: [%q], port: %s, %s}\ncdc_raw: %q\nstate_dir: %q\nlisten: %s\n",
		host, port, o.Cassandra, s.CDCRaw, s.StateDir, strings.TrimPrefix(s.URL, "http://"))
	if o.SearchURL == "" && s.bed.Search != nil {
		o.SearchURL = s.bed.Search.URL
	}
	if o.SearchURL != "" {
		text += fmt.Sprintf("elasticsearch: {addresses: [%q], %s}\n", o.SearchURL, o.Elasticsearch)
	}
	return os.WriteFile(s.ConfigFile, []byte(text+o.Extra+"\nsources:\n"+sources+"\n"), 0o600)
}

// Close kills the daemon and stops linking segments. Closing the Set does so too.
func (s *Site) Close() {
	s.Kill()
	if s.links != nil {
		s.links.stop()
	}
}

// Rewind kills the daemon and wipes its state. Unless the site has RealCDCRaw,
// every segment since the site was made is put back, to be read again.
func (s *Site) Rewind() error {
	s.Kill()
	if err := os.RemoveAll(s.StateDir); err != nil || s.links == nil {
		return err
	}
	return s.links.again()
}

// CutLog ends the log of a site that has no RealCDCRaw and no daemon running at
// what the node has written so far, as a lagging replica's would. Rewind undoes it.
func (s *Site) CutLog() error {
	time.Sleep(markerDelay)
	return s.links.cut(s.StateDir)
}

// markerDelay is ample for Cassandra to cover a write with a sync marker, which it does every 100 ms.
const markerDelay = 500 * time.Millisecond

// Command returns geotail with these arguments and the site's --config, not yet started.
func (s *Site) Command(args ...string) (*exec.Cmd, error) {
	path, err := Binary()
	if err != nil {
		return nil, err
	}
	if s.links != nil {
		if err := s.links.update(); err != nil {
			return nil, err
		}
	}
	cmd := exec.Command(path, append([]string{"--config", s.ConfigFile}, args...)...)
	cmd.Env = append(os.Environ(), s.options.Env...)
	return cmd, nil
}

// Result is what a command left behind.
type Result struct {
	Stdout, Stderr string
	// Code is the exit code, or -1 after a signal.
	Code int
}

func (r Result) String() string {
	return fmt.Sprintf("exit code %d\n%s%s", r.Code, r.Stdout, r.Stderr)
}

// Run runs a command to its end. An exit code other than 0 is no error.
func (s *Site) Run(ctx context.Context, args ...string) (Result, error) {
	var stdout, stderr bytes.Buffer
	p, err := s.SpawnTo(&stdout, &stderr, args...)
	if err != nil {
		return Result{}, err
	}
	code, err := p.Wait(ctx)
	return Result{stdout.String(), stderr.String(), code}, err
}

// Output runs a command that must succeed, and returns its standard output.
func (s *Site) Output(ctx context.Context, args ...string) (string, error) {
	result, err := s.Run(ctx, args...)
	if err != nil || result.Code != 0 {
		err = fmt.Errorf("geotail %s: %w", strings.Join(args, " "), cmp.Or(err, fmt.Errorf("%s", result)))
	}
	return result.Stdout, err
}
