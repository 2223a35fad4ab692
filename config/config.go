// Package config reads geotail's YAML file. It is strict: every unknown key and bad value is
// reported in one pass, with its line. Each kind of view decodes its own options with View.Decode.
package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// Config is the whole file, with defaults filled in and paths made absolute.
type Config struct {
	Cassandra Cassandra `yaml:"cassandra"`
	CDCRaw    string    `yaml:"cdc_raw" config:"path"`
	StateDir  string    `yaml:"state_dir" config:"path"`
	// StoreBudget caps the segments kept in StateDir. Zero means automatic.
	StoreBudget   Size          `yaml:"store_budget"`
	Listen        string        `yaml:"listen"`
	HTTP          HTTP          `yaml:"http"`
	LogLevel      string        `yaml:"log_level" oneof:"debug,info,warn,error"`
	Elasticsearch Elasticsearch `yaml:"elasticsearch"`
	Sources       []Source      `yaml:"sources" config:"required"`
}

// Cassandra says how to reach the cluster.
type Cassandra struct {
	// Hosts are the contact points, each a host or host:port.
	Hosts    []string `yaml:"hosts"`
	Port     int      `yaml:"port"`
	LocalDC  string   `yaml:"local_dc"`
	Username string   `yaml:"username"`
	Password Secret   `yaml:"password"`
	// TLS is nil for plain connections.
	TLS     *TLS     `yaml:"tls"`
	Timeout Duration `yaml:"timeout"`
}

// Elasticsearch says how to reach the cluster that holds elasticsearch views.
type Elasticsearch struct {
	Addresses []string `yaml:"addresses"`
	Username  string   `yaml:"username"`
	Password  Secret   `yaml:"password"`
	APIKey    Secret   `yaml:"api_key"`
	TLS       *TLS     `yaml:"tls"`
}

// HTTP holds the settings of the API and the page.
type HTTP struct {
	Token Secret `yaml:"token"`
	// TLS is nil for plain HTTP.
	TLS     *ServerTLS `yaml:"tls"`
	TileURL string     `yaml:"tile_url"`
}

// Default returns the settings of a file that has nothing but sources.
func Default() *Config {
	return &Config{
		Cassandra: Cassandra{Hosts: []string{"127.0.0.1"}, Port: 9042, Timeout: Duration(10 * time.Second)},
		CDCRaw:    "/var/lib/cassandra/cdc_raw",
		StateDir:  "/var/lib/geotail",
		Listen:    "127.0.0.1:9480",
		LogLevel:  "info",
	}
}

// Load reads the file at path. Its error joins one *Error for each problem.
func Load(path string) (*Config, error) {
	data, err := readConfig(path)
	if err != nil {
		return nil, err
	}
	return Parse(data, path)
}

// LoadSettings is Load for all but the sources, which may be missing or wrong. An empty file gives the defaults.
func LoadSettings(path string) (*Config, error) {
	data, err := readConfig(path)
	if err != nil {
		return nil, err
	}
	cfg, err := decodeFile(data, path, "sources")
	if errors.Is(err, errEmpty) {
		return Default(), nil
	}
	return cfg, err
}

func readConfig(path string) ([]byte, error) {
	data, err := readHead(path, maxFileSize+1)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("read the config: %w: name it with --config, or write one with `geotail config suggest KEYSPACE.TABLE`", err)
	case err != nil:
		return nil, fmt.Errorf("read the config: %w", err)
	}
	return data, nil
}

// Parse is Load for text already read. Errors name path, and relative paths start at its directory.
func Parse(data []byte, path string) (*Config, error) { return decodeFile(data, path, "") }

func decodeFile(data []byte, path, ignoredKey string) (*Config, error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, fmt.Errorf("find the directory of %s: %w", path, err)
	}
	root, err := parseDocument(data, path)
	if err != nil {
		return nil, err
	}
	cfg := Default()
	d := &decoder{file: path, dir: dir, ignored: ignoredKey}
	d.decode(root, cfg, "")
	if err := d.err(); err != nil {
		return nil, err
	}
	return cfg, nil
}

func readHead(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, limit))
}

func (c *Config) check(b block) {
	if rel, err := filepath.Rel(c.CDCRaw, c.StateDir); err == nil && filepath.IsLocal(rel) {
		b.failf("state_dir", "must lie outside cdc_raw, where Cassandra counts every byte against cdc_total_space")
	}
	host, port, err := net.SplitHostPort(c.Listen)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		b.failf("listen", "expected HOST:PORT, such as 127.0.0.1:9480")
	} else if !isLoopback(host) && !c.HTTP.Token.IsSet() && !b.failedAt("http") {
		b.failf("listen", "other machines can reach this address: set http.token, or listen on 127.0.0.1")
	}
	c.checkViewNames(b)
}

func isLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}

// checkViewNames holds names unique across sources, since a name also identifies a view's cursor and metrics.
func (c *Config) checkViewNames(b block) {
	lines := map[string]int{}
	for _, source := range c.Sources {
		for _, view := range source.Views {
			if view.Name == "" {
				continue
			}
			names := []string{strings.ToLower(view.Name)}
			// Only an index may share the name of a table.
			if table, err := view.Table(source.Table.Keyspace); err == nil && view.Kind != "elasticsearch" {
				names = append(names, "table "+table.String())
				if table == source.Table || source.Lookup != nil && table == *source.Lookup {
					b.add(view.Errorf("it would overwrite %s, which it reads: choose another name", table))
				}
			}
			for _, name := range names {
				if line, taken := lines[name]; taken {
					b.add(view.Errorf("the view on line %d has this name too: give each view its own", line))
					break
				}
				lines[name] = view.at.line
			}
		}
	}
}

func (c *Cassandra) check(b block) {
	for _, host := range c.Hosts {
		if strings.ContainsAny(host, "/@, ") {
			b.failf("hosts", "expected a list of host names or addresses, such as [10.0.0.1, 10.0.0.2]")
			break
		}
	}
	if c.Port < 1 || c.Port > 65535 {
		b.failf("port", "expected a port from 1 to 65535")
	}
	if c.Timeout == 0 {
		b.failf("timeout", "must be above zero")
	}
	b.together("username", "password")
}

// CheckSearchAddress refuses what is not an address of Elasticsearch. It does not quote it: it may hold a password.
func CheckSearchAddress(address string) error {
	switch u, err := url.Parse(address); {
	case strings.Contains(address, "@"):
		return errors.New("holds credentials: move them to username and password, or api_key")
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.ContainsAny(address, "?#,"):
		return errors.New("is not a plain URL such as http://127.0.0.1:9200")
	}
	return nil
}

func (e *Elasticsearch) check(b block) {
	for i, address := range e.Addresses {
		switch err := CheckSearchAddress(address); {
		case address == "": // reported when it was decoded
		case err != nil:
			b.failf("addresses", "address %d %w", i+1, err)
		case e.TLS != nil && !strings.HasPrefix(strings.ToLower(address), "https:"):
			b.failf("addresses", "tls is set, but address %d would not use it: start it with https://", i+1)
		}
	}
	b.together("username", "password")
	if b.has("api_key") && b.has("username") {
		b.failf("api_key", "set either api_key or username and password, not both")
	}
}

func (h *HTTP) check(b block) {
	if h.TileURL == "" {
		return
	}
	scheme, _, _ := strings.Cut(strings.ToLower(h.TileURL), "://")
	if scheme != "http" && scheme != "https" || !strings.Contains(h.TileURL, "{z}") {
		b.failf("tile_url", "expected a URL such as https://tiles.example.com/{z}/{x}/{y}.png")
	}
}
