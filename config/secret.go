package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxSecretSize = 64 << 10
	secretForms   = "expected text in quotes, {env: NAME} or {file: PATH}"
)

// Secret is a password or token. However it is printed or encoded, only Reveal gives its value.
type Secret struct {
	// A pointer, because fmt bypasses Format for an unexported field and then prints just an address.
	value *string
	// form is env or file, and name says which; both are empty for a literal.
	form, name string
}

// NewSecret wraps a value.
func NewSecret(value string) Secret { return Secret{value: &value} }

// Reveal returns the value, or "" if there is none.
func (s Secret) Reveal() string {
	if s.value == nil {
		return ""
	}
	return *s.value
}

// IsSet reports whether there is a value.
func (s Secret) IsSet() bool { return s.Reveal() != "" }

func (s Secret) String() string {
	if !s.IsSet() {
		return ""
	}
	return "[redacted]"
}

// Format hides the value from every fmt verb.
func (s Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, s.String()) }

// MarshalText hides the value from JSON and YAML.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

func (s *Secret) decodeNode(d *decoder, n *yaml.Node, key string) {
	secret, err := readSecret(d, n)
	if err != nil {
		d.failf(n, key, "%w", err)
		return
	}
	*s = secret
}

// readSecret quotes no key or literal in its errors: a password such as {abc} parses as a mapping.
func readSecret(d *decoder, n *yaml.Node) (Secret, error) {
	if n.Kind == yaml.ScalarNode {
		switch {
		case n.Value == "":
			return Secret{}, errors.New("is empty: give a value, or remove the key")
		case n.Style == 0 && strings.HasPrefix(n.Value, "${"):
			return Secret{}, errors.New("variables are not expanded: write {env: NAME}, or put a literal value in quotes")
		case n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
			return NewSecret(strings.TrimRight(n.Value, "\n")), nil
		}
		return NewSecret(n.Value), nil
	}
	if n.Kind != yaml.MappingNode || len(n.Content) != 2 {
		return Secret{}, errors.New(secretForms)
	}
	switch form, name := n.Content[0].Value, follow(n.Content[1]).Value; {
	case form == "env" && name != "":
		return SecretFromEnv(name)
	case form == "file" && name != "":
		return SecretFromFile(d.path(name))
	}
	return Secret{}, errors.New(secretForms)
}

// SecretFromEnv is {env: NAME}.
func SecretFromEnv(name string) (Secret, error) {
	value := strings.TrimRight(os.Getenv(name), "\r\n")
	if value == "" {
		return Secret{}, fmt.Errorf("the environment variable %q is unset or empty", name)
	}
	return Secret{&value, "env", name}, nil
}

// SecretFromFile is {file: PATH}.
func SecretFromFile(path string) (Secret, error) {
	data, err := readHead(path, maxSecretSize+1)
	if err != nil {
		return Secret{}, err
	}
	value := strings.TrimRight(strings.TrimPrefix(string(data), "\uFEFF"), "\r\n")
	if value == "" || len(data) > maxSecretSize {
		return Secret{}, fmt.Errorf("%s is empty or over %s: it should hold the secret alone", path, Size(maxSecretSize))
	}
	return Secret{&value, "file", path}, nil
}
