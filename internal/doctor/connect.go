package doctor

import (
	"strings"

	"github.com/geotail/geotail/config"
)

// ConnectFix says what to do about a failure to connect. It goes by the text, since the driver does not wrap its causes.
func ConnectFix(cfg config.Cassandra, err error) string {
	says := func(text string) bool { return strings.Contains(err.Error(), text) }
	switch {
	case !says("connect to Cassandra"), says("tls.ca"), says("tls.cert"):
		return "" // our own messages hold their fixes
	case says("unknown authority"):
		return "set cassandra.tls.ca to the PEM file of the CA that signed the node's certificate"
	case says("certificate is valid for"), says("IP SANs"), says("not valid for any names"):
		return "set cassandra.tls.server_name to a name that the nodes' certificates have"
	case says("x509:"):
		return "renew or replace the node's certificate"
	case says("authentication required"):
		return "set cassandra.username and cassandra.password"
	case says("password are incorrect"), says("not permitted to log in"):
		return "correct cassandra.username and cassandra.password, and see that the role has LOGIN = true"
	case says("connection refused"), says("timeout"), says("no such host"):
		return "start Cassandra, or correct cassandra.hosts and cassandra.port"
	case cfg.TLS == nil:
		return "if the node has client_encryption_options enabled, set cassandra.tls"
	case cfg.TLS.Cert == "":
		return "if the node has require_client_auth, set cassandra.tls.cert and key; if it does not use TLS, remove cassandra.tls"
	}
	return "see that the node uses TLS, and that its trust store has the CA of cassandra.tls.cert"
}
