package config

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// TLS holds a client's settings. `tls: true` gives the zero value, which trusts the system's roots.
type TLS struct {
	CA         string `yaml:"ca" config:"path"`
	Cert       string `yaml:"cert" config:"path"`
	Key        string `yaml:"key" config:"path"`
	ServerName string `yaml:"server_name"`
}

func (*TLS) check(b block) { b.together("cert", "key") }

// Config reads the files and returns settings that verify the server's certificate and name.
// It returns nil for a nil TLS.
func (t *TLS) Config() (*tls.Config, error) {
	if t == nil {
		return nil, nil
	}
	cfg := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: t.ServerName}
	if t.CA != "" {
		pem, err := os.ReadFile(t.CA)
		if err != nil {
			return nil, fmt.Errorf("read tls.ca: %w", err)
		}
		cfg.RootCAs = x509.NewCertPool()
		if !cfg.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("tls.ca: %s holds no PEM certificate; export one from a Java trust store with keytool -exportcert -rfc", t.CA)
		}
	}
	if t.Cert == "" {
		return cfg, nil
	}
	return withKeyPair(cfg, t.Cert, t.Key)
}

// ServerTLS holds the certificate that the HTTP server presents.
type ServerTLS struct {
	Cert string `yaml:"cert" config:"required,path"`
	Key  string `yaml:"key" config:"required,path"`
}

// Config reads the files. It returns nil for a nil ServerTLS.
func (t *ServerTLS) Config() (*tls.Config, error) {
	if t == nil {
		return nil, nil
	}
	return withKeyPair(&tls.Config{MinVersion: tls.VersionTLS12}, t.Cert, t.Key)
}

func withKeyPair(cfg *tls.Config, cert, key string) (*tls.Config, error) {
	pair, err := tls.LoadX509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("load tls.cert %s and its tls.key, both PEM: %w", cert, err)
	}
	cfg.Certificates = []tls.Certificate{pair}
	return cfg, nil
}
