package config

import (
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// field is what a struct's tags say about one key.
type field struct {
	key                     string
	index                   []int
	required, path, section bool
	oneOf                   []string
}

type fieldList []field

var sections = []reflect.Type{reflect.TypeFor[Cassandra](), reflect.TypeFor[Elasticsearch](), reflect.TypeFor[HTTP]()}

func fieldsOf(t reflect.Type) fieldList {
	var fields fieldList
	for _, sf := range reflect.VisibleFields(t) {
		key, _, _ := strings.Cut(sf.Tag.Get("yaml"), ",")
		if key == "" || key == "-" {
			continue
		}
		flags := strings.Split(sf.Tag.Get("config"), ",")
		f := field{
			key: key, index: sf.Index, section: slices.Contains(sections, sf.Type),
			required: slices.Contains(flags, "required"), path: slices.Contains(flags, "path"),
		}
		if choices := sf.Tag.Get("oneof"); choices != "" {
			f.oneOf = strings.Split(choices, ",")
		}
		fields = append(fields, f)
	}
	return fields
}

func (fields fieldList) find(key string) *field {
	if i := slices.IndexFunc(fields, func(f field) bool { return f.key == key }); i >= 0 {
		return &fields[i]
	}
	return nil
}

func (fields fieldList) keys() []string {
	keys := make([]string, len(fields))
	for i, f := range fields {
		keys[i] = f.key
	}
	return keys
}

// block is a decoded mapping, as the checks that span its keys see it.
type block struct {
	*decoder
	node   *yaml.Node
	key    string
	given  map[string]*yaml.Node
	failed map[string]bool
}

func (b block) has(key string) bool { return b.given[key] != nil }

func (b block) failedAt(key string) bool { return b.failed[key] }

func (b block) child(key string) string { return strings.TrimPrefix(b.key+"."+key, ".") }

// failf reports a problem on the line of key, or of the block if key is absent.
func (b block) failf(key, format string, args ...any) {
	n := b.node
	if b.has(key) {
		n = b.given[key]
	}
	b.decoder.failf(n, b.child(key), format, args...)
}

func (b block) together(first, second string) {
	if !b.has(first) {
		first, second = second, first
	}
	if b.has(first) && !b.has(second) && !b.failedAt(second) {
		b.failf(first, "needs %s too", second)
	}
}

func (d *decoder) fields(n *yaml.Node, v reflect.Value, key string) {
	d.someFields(n, v, key, func(name string) bool { return key == "" && name == d.ignored && name != "" })
}

// someFields decodes a mapping into the struct v. It passes over the unknown keys that skip accepts.
func (d *decoder) someFields(n *yaml.Node, v reflect.Value, key string, skip func(key string) bool) {
	fields := fieldsOf(v.Type())
	known := fields.keys()
	if key == "" {
		known = append(known, d.alsoKnown...)
		fields = slices.DeleteFunc(fields, func(f field) bool { return f.key == d.ignored })
	}
	if n.Kind != yaml.MappingNode {
		d.failf(n, key, "expected a block with the keys %s", strings.Join(known, ", "))
		return
	}
	b := block{decoder: d, node: n, key: key, given: map[string]*yaml.Node{}, failed: map[string]bool{}}
	for _, e := range d.entries(n, key) {
		name := e.key.Value
		if f := fields.find(name); f != nil {
			before := len(d.errs)
			d.value(e.value, v.FieldByIndex(f.index), b.child(name), *f)
			b.given[name], b.failed[name] = e.key, len(d.errs) > before
		} else if !skip(name) {
			b.unknownKey(e, known)
		}
	}
	for _, f := range fields {
		if f.required && !b.has(f.key) && !b.failedAt(f.key) {
			b.failf(f.key, "is missing")
		}
	}
	if checker, ok := v.Addr().Interface().(interface{ check(block) }); ok {
		checker.check(b)
	}
}

var keyWord = regexp.MustCompile(`^[\pL\pN_.-]{1,64}`)

// unknownKey quotes no more than it must: {password:abc} and {password: a,bc} both put a secret in a key.
func (b block) unknownKey(e entry, known []string) {
	word := keyWord.FindString(e.key.Value)
	meant := Suggest(word, known)
	b.failed[meant] = true // spares a second error that says it is missing
	switch {
	case word != e.key.Value && meant == word && word != "":
		b.decoder.failf(e.key, b.key, "expected a colon and a space after %q", word)
	case word == "" || meant == "" && isNull(e.value) && b.node.Style&yaml.FlowStyle != 0:
		b.decoder.failf(e.key, b.key, "column %d: expected KEY: VALUE; put a value that holds a comma in quotes", e.key.Column)
	default:
		b.decoder.failf(e.key, b.key, "unknown key %q; %s", word, DidYouMean(word, known))
	}
}

type entry struct{ key, value *yaml.Node }

// entries lists a mapping's keys, its own first and then those that it merges in with <<.
func (d *decoder) entries(n *yaml.Node, key string) []entry {
	var entries []entry
	var merged []*yaml.Node
	lines := map[string]int{}
	for i := 0; i < len(n.Content); i += 2 {
		e := entry{follow(n.Content[i]), follow(n.Content[i+1])}
		switch line, repeated := lines[e.key.Value]; {
		case repeated:
			d.failf(e.key, key, "the key %q is already set on line %d", keyWord.FindString(e.key.Value), line)
			continue
		case e.key.ShortTag() != "!!merge":
			entries = append(entries, e)
		case e.value.Kind == yaml.SequenceNode:
			merged = e.value.Content
		default:
			merged = []*yaml.Node{e.value}
		}
		lines[e.key.Value] = e.key.Line
	}
	for _, other := range merged {
		if other = follow(other); other.Kind != yaml.MappingNode {
			d.failf(other, key, "<< merges blocks only")
			continue
		}
		for _, e := range d.entries(other, key) {
			if _, overridden := lines[e.key.Value]; !overridden {
				entries = append(entries, e)
				lines[e.key.Value] = e.key.Line
			}
		}
	}
	return entries
}
