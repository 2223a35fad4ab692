package config

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const maxErrors = 50

// decoder fills structs from YAML nodes. The library's own decoding cannot be strict about part of
// a document, and its messages quote values, which may be secrets.
type decoder struct {
	file, dir string
	prefix    string   // starts every message
	alsoKnown []string // top-level keys that another struct takes
	ignored   string   // a top-level key to pass over
	errs      []*Error
}

// nodeDecoder is a type with more than one spelling.
type nodeDecoder interface {
	decodeNode(d *decoder, n *yaml.Node, key string)
}

func (d *decoder) place(n *yaml.Node) place { return place{d.file, n.Line} }

func (d *decoder) path(name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(d.dir, name)
}

func (d *decoder) add(err error) {
	if problem, ok := errors.AsType[*Error](err); ok {
		d.errs = append(d.errs, problem)
	}
}

func (d *decoder) failf(n *yaml.Node, key, format string, args ...any) {
	if key != "" {
		key += ": "
	}
	d.add(d.place(n).errorf("%s%s%w", d.prefix, key, fmt.Errorf(format, args...)))
}

// err joins the problems found, in the order of their lines.
func (d *decoder) err() error {
	slices.SortStableFunc(d.errs, func(a, b *Error) int { return cmp.Compare(a.Line, b.Line) })
	var errs []error
	for _, problem := range d.errs[:min(len(d.errs), maxErrors)] {
		errs = append(errs, problem)
	}
	if more := len(d.errs) - maxErrors; more > 0 {
		errs = append(errs, place{file: d.file}.errorf("and %d more problems", more))
	}
	return errors.Join(errs...)
}

func (d *decoder) decode(n *yaml.Node, target any, key string) {
	d.value(n, reflect.ValueOf(target).Elem(), key, field{})
}

func (d *decoder) value(n *yaml.Node, v reflect.Value, key string, f field) {
	n = follow(n)
	if n.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(n.Tag, "!!") {
		d.failf(n, key, "YAML reads a leading ! as a tag: put the value in quotes")
		return
	}
	if isNull(n) {
		// A section whose keys are all commented out is harmless; a missing value is not.
		if !f.section {
			d.failf(n, key, "has no value: give one, or remove the key")
		}
		return
	}
	switch target := v.Addr().Interface().(type) {
	case **TLS:
		if d.switchTLS(n, target, key) {
			return
		}
	case nodeDecoder:
		target.decodeNode(d, n, key)
		return
	case encoding.TextUnmarshaler:
		d.scalar(n, v, key, f)
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		d.value(n, v.Elem(), key, f)
	case reflect.Struct:
		d.fields(n, v, key)
	case reflect.Slice:
		d.list(n, v, key, f)
	default:
		d.scalar(n, v, key, f)
	}
}

// switchTLS handles `tls: true` and `tls: false`, and reports whether n was a scalar.
func (d *decoder) switchTLS(n *yaml.Node, target **TLS, key string) bool {
	if n.Kind != yaml.ScalarNode {
		return false
	}
	if on, err := parseBool(n.Value); err != nil {
		d.failf(n, key, "expected true, false, or a block such as {ca: ca.pem}")
	} else if on {
		*target = &TLS{}
	}
	return true
}

func (d *decoder) list(n *yaml.Node, v reflect.Value, key string, f field) {
	items := []*yaml.Node{n}
	if n.Kind == yaml.SequenceNode {
		items = n.Content
	}
	// An empty list must not pass for "use the default".
	if len(items) == 0 && (f.required || v.Len() > 0) {
		d.failf(n, key, "the list is empty")
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		d.value(item, v.Index(i), key, f)
	}
}

func (d *decoder) scalar(n *yaml.Node, v reflect.Value, key string, f field) {
	text := strings.TrimSpace(n.Value)
	switch {
	case n.Kind != yaml.ScalarNode:
		d.failf(n, key, "expected a single value, not a list or block")
	case text == "":
		d.failf(n, key, "is empty: give a value, or remove the key")
	default:
		if f.path {
			text = d.path(text)
		}
		if err := setScalar(v, text, f.oneOf); err != nil {
			d.failf(n, key, "%w", err)
		}
	}
}

func setScalar(v reflect.Value, text string, oneOf []string) error {
	if target, ok := v.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return target.UnmarshalText([]byte(text))
	}
	switch {
	case v.Kind() == reflect.String:
		if oneOf != nil {
			if text = strings.ToLower(text); !slices.Contains(oneOf, text) {
				return fmt.Errorf("unknown value %q; %s", text, DidYouMean(text, oneOf))
			}
		}
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		on, err := parseBool(text)
		if err != nil {
			return err
		}
		v.SetBool(on)
	case v.CanInt():
		number, err := strconv.ParseInt(text, 10, v.Type().Bits())
		if err != nil {
			return fmt.Errorf("expected a whole number, not %q", text)
		}
		v.SetInt(number)
	case v.CanFloat():
		number, err := strconv.ParseFloat(text, v.Type().Bits())
		if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
			return fmt.Errorf("expected a number such as 1.5, not %q", text)
		}
		v.SetFloat(number)
	default:
		return fmt.Errorf("an option cannot have the type %s", v.Type())
	}
	return nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("expected true or false, not %q", text)
}
