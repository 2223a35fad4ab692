package servers

import (
	"cmp"
	"context"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"go.yaml.in/yaml/v3"
)

// The Elasticsearch releases that the project is tested on.
const (
	Elasticsearch8 = "8.19.7"
	Elasticsearch9 = "9.1.5"
)

// The superuser of a node started with Secure.
const (
	ElasticsearchUser     = "admin"
	ElasticsearchPassword = "admin-password"
)

// OpenSearchVariable names an environment variable that holds the home of an unpacked OpenSearch.
// If it is set, that server takes the place of every Elasticsearch that is not Secure.
const OpenSearchVariable = "GEOTAIL_TEST_OPENSEARCH"

// nobody is the user and group that Elasticsearch runs as under root, which it refuses.
const nobody = 65534

// ElasticsearchOptions vary a node. The zero value is Elasticsearch 8 on plain HTTP.
type ElasticsearchOptions struct {
	// Version defaults to Elasticsearch8.
	Version string
	// YAML sets keys of elasticsearch.yml. A nil value removes the key.
	YAML map[string]any
	// HeapMB defaults to 1024.
	HeapMB int
	// FullJIT gives the JVM its optimising compiler, as benchmarks must.
	FullJIT bool
	// Secure turns on HTTPS and basic auth; see Set.Certificates.
	Secure bool
	// Accounts are users of a Secure node besides the superuser.
	Accounts []Account
}

// Account is an Elasticsearch user with a role of its own.
type Account struct {
	Name, Password string
	// Role is a role descriptor in JSON or YAML, such as {"cluster": ["monitor"], "indices": [...]}.
	Role string
}

// Elasticsearch is one node. Its address and data stay the same across restarts.
// This build has no GET /, ILM, scripts, reindex, delete by query or API keys.
type Elasticsearch struct {
	server

	Version string
	Address string // host:port
	URL     string
	// Certificates is nil unless the node is Secure.
	Certificates *Certificates

	options ElasticsearchOptions
	// product names the launcher and the config file.
	product string
	home    string
	jdk     jdk
	client  *http.Client
}

// Elasticsearch starts a lone node on 127.0.0.1 and waits until it answers.
func (s *Set) Elasticsearch(ctx context.Context, options ElasticsearchOptions) (*Elasticsearch, error) {
	e := &Elasticsearch{Version: cmp.Or(options.Version, Elasticsearch8), options: options, product: "elasticsearch"}
	if os.Getenv(OpenSearchVariable) != "" && !options.Secure {
		e.product = "opensearch"
	}
	oldestJava := 21
	if strings.HasPrefix(e.Version, "8.") {
		oldestJava = 17
	}
	var err error
	if e.jdk, err = findJDK(ctx, oldestJava, math.MaxInt); err != nil {
		return nil, err
	}
	if e.home, err = s.TempDir("elasticsearch"); err != nil {
		return nil, err
	}
	var httpPort, transportPort int
	if err := assignPorts(&httpPort, &transportPort); err != nil {
		return nil, err
	}
	e.Address = hostPort(loopback, httpPort)
	e.URL = "http://" + e.Address
	e.name = fmt.Sprintf("Elasticsearch %s at %s", e.Version, e.Address)
	e.LogFile = filepath.Join(e.home, "elasticsearch.log")
	transport := &http.Transport{DisableKeepAlives: true} // so that no connection outlives a restart
	e.client = &http.Client{Transport: transport, Timeout: time.Minute}
	if options.Secure {
		if e.Certificates, err = s.Certificates(); err != nil {
			return nil, err
		}
		e.URL = "https://" + e.Address
		transport.TLSClientConfig = e.Certificates.ClientConfig()
	}
	if err := e.install(ctx, httpPort, transportPort); err != nil {
		return nil, fmt.Errorf("set up %s: %w", e.name, err)
	}
	if err := s.Own(e.Kill); err != nil {
		return nil, err
	}
	if err := e.Start(ctx); err != nil {
		return nil, err
	}
	return e, nil
}

// install copies the server out of the cache, which the user nobody may not reach, and configures it.
func (e *Elasticsearch) install(ctx context.Context, httpPort, transportPort int) error {
	distribution, err := e.distribution(ctx)
	if err != nil {
		return err
	}
	if err := os.CopyFS(e.home, os.DirFS(distribution)); err != nil {
		return err
	}
	settings := map[string]any{
		"network.host":           loopback,
		"http.port":              httpPort,
		"transport.port":         transportPort,
		"discovery.type":         "single-node",
		"xpack.security.enabled": e.options.Secure,
		"cluster.routing.allocation.disk.threshold_enabled": false,
	}
	if e.product == "opensearch" {
		delete(settings, "xpack.security.enabled")
	}
	files := map[string]string{}
	if e.options.Secure {
		if files, err = e.securityFiles(); err != nil {
			return err
		}
		settings["xpack.security.http.ssl.enabled"] = true
		settings["xpack.security.http.ssl.key"] = "server.pem"
		settings["xpack.security.http.ssl.certificate"] = "server.crt"
	}
	if files[e.product+".yml"], err = marshalSettings(settings, e.options.YAML); err != nil {
		return err
	}
	if err := errors.Join(writeFiles(filepath.Join(e.home, "config"), files), os.Mkdir(e.tempDir(), 0o700),
		os.MkdirAll(filepath.Join(e.home, "plugins"), 0o755)); err != nil {
		return err
	}
	if os.Geteuid() != 0 {
		return nil
	}
	return filepath.WalkDir(e.home, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, nobody, nobody))
	})
}

func (e *Elasticsearch) distribution(ctx context.Context) (string, error) {
	if e.product == "opensearch" {
		return os.Getenv(OpenSearchVariable), nil
	}
	return fetchElasticsearch(ctx, e.Version)
}

func (e *Elasticsearch) tempDir() string { return filepath.Join(e.home, "tmp") }

// securityFiles are the key pair and the file realm, by name in the config directory.
func (e *Elasticsearch) securityFiles() (map[string]string, error) {
	passwords := map[string]string{ElasticsearchUser: ElasticsearchPassword}
	roles := map[string]any{}
	files := map[string]string{
		"server.pem":  e.Certificates.server.keyPEM,
		"server.crt":  e.Certificates.server.certPEM,
		"users_roles": "superuser:" + ElasticsearchUser + "\n",
	}
	for _, account := range e.options.Accounts {
		var role map[string]any
		if err := yaml.Unmarshal([]byte(account.Role), &role); err != nil {
			return nil, fmt.Errorf("the role of %s: %w", account.Name, err)
		}
		roles[account.Name+"_role"] = role
		passwords[account.Name] = account.Password
		files["users_roles"] += account.Name + "_role:" + account.Name + "\n"
	}
	for name, password := range passwords {
		const rounds = 1000
		salt := []byte(rand.Text()[:24])
		hash, err := pbkdf2.Key(sha512.New, password, salt, rounds, 32)
		if err != nil {
			return nil, err
		}
		encode := base64.StdEncoding.EncodeToString
		files["users"] += fmt.Sprintf("%s:{PBKDF2}%d$%s$%s\n", name, rounds, encode(salt), encode(hash))
	}
	var err error
	if len(roles) > 0 {
		files["roles.yml"], err = marshalSettings(roles, nil)
	}
	return files, err
}

// Start starts a node that is not running, on the data it has, and waits until its shards are ready.
func (e *Elasticsearch) Start(ctx context.Context) error {
	// This launcher's child, the server proper, exits when the launcher does.
	cmd := exec.Command(filepath.Join(e.home, "bin", e.product))
	cmd.Dir = e.home
	prefix := "ES"
	if e.product == "opensearch" {
		prefix = "OPENSEARCH"
	}
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"),
		prefix + "_JAVA_HOME=" + e.jdk.home,
		prefix + "_TMPDIR=" + e.tempDir(),
		"CLI_JAVA_OPTS=" + strings.Join(quickStartFlags, " "),
		prefix + "_JAVA_OPTS=-XX:-AlwaysPreTouch " + strings.Join(jvmFlags(e.options.HeapMB, e.options.FullJIT), " "),
	}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return e.launch(ctx, cmd, func(ctx context.Context) error {
		_, err := e.Request(ctx, http.MethodGet, "/_cluster/health?wait_for_status=yellow&wait_for_no_initializing_shards=true&timeout=5s", "")
		return err
	})
}

// Request sends a JSON body, which may be empty, to a path as the superuser and
// returns the answer. A status other than 2xx is an error that quotes the answer.
func (e *Elasticsearch) Request(ctx context.Context, method, path, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, e.URL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if e.options.Secure {
		request.SetBasicAuth(ElasticsearchUser, ElasticsearchPassword)
	}
	response, err := e.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return answer, err
}
