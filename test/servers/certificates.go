package servers

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"path/filepath"
	"time"
)

// ServerName is the one host name in the servers' certificate, beside their IP
// addresses. "localhost" is left out, so that it can play a wrong name.
const ServerName = "server.geotail.test"

// Certificates are the paths of PEM files made for one Set.
type Certificates struct {
	CA         string // signed the servers' and the client's certificates
	WrongCA    string // signed neither
	ClientCert string
	ClientKey  string

	serverKeyAndCert          string
	authority, server, client identity
}

// ClientConfig trusts CA and shows ClientCert when asked.
func (c *Certificates) ClientConfig() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(c.authority.cert)
	return &tls.Config{
		RootCAs:      roots,
		Certificates: []tls.Certificate{{Certificate: [][]byte{c.client.cert.Raw}, PrivateKey: c.client.key}},
	}
}

func newCertificates(dir string) (*Certificates, error) {
	c := &Certificates{
		CA: filepath.Join(dir, "ca.crt"), WrongCA: filepath.Join(dir, "wrong-ca.crt"),
		ClientCert: filepath.Join(dir, "client.crt"), ClientKey: filepath.Join(dir, "client.key"),
		serverKeyAndCert: filepath.Join(dir, "server.pem"),
	}
	var wrong identity
	if err := errors.Join(c.authority.issue("test CA", nil), wrong.issue("wrong CA", nil)); err != nil {
		return nil, err
	}
	addresses := []net.IP{net.ParseIP(loopback), net.ParseIP(proxiedHost)}
	for i := range maxNodes {
		addresses = append(addresses, net.ParseIP(nodeHost(i)))
	}
	err := errors.Join(c.server.issue(ServerName, &c.authority, addresses...), c.client.issue("client.geotail.test", &c.authority))
	if err != nil {
		return nil, err
	}
	return c, writeFiles(dir, map[string]string{
		filepath.Base(c.CA):               c.authority.certPEM,
		filepath.Base(c.WrongCA):          wrong.certPEM,
		filepath.Base(c.ClientCert):       c.client.certPEM,
		filepath.Base(c.ClientKey):        c.client.keyPEM,
		filepath.Base(c.serverKeyAndCert): c.server.keyPEM + c.server.certPEM,
	})
}

// identity is a key with its certificate.
type identity struct {
	key             *ecdsa.PrivateKey
	cert            *x509.Certificate
	keyPEM, certPEM string
}

// issue fills in id, signed by issuer. With no issuer, id becomes a certificate authority.
func (id *identity) issue(name string, issuer *identity, addresses ...net.IP) (err error) {
	if id.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(1, 0, 0),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
		IPAddresses:           addresses,
	}
	if issuer == nil {
		template.IsCA, template.KeyUsage = true, x509.KeyUsageCertSign
		issuer = &identity{key: id.key, cert: template}
	} else {
		template.DNSNames = []string{name}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, issuer.cert, &id.key.PublicKey, issuer.key)
	if err != nil {
		return err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(id.key)
	if err != nil {
		return err
	}
	id.certPEM = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}))
	id.keyPEM = string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
	id.cert, err = x509.ParseCertificate(certDER)
	return err
}
