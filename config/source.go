package config

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"time"
	_ "time/tzdata" // the static binary and the image have no zone files to rely on

	"go.yaml.in/yaml/v3"
)

// Source is a table that geotail follows, with the views kept of it.
type Source struct {
	Table    TableName    `yaml:"table" config:"required"`
	Entity   []Identifier `yaml:"entity" config:"required"`
	Time     Identifier   `yaml:"time" config:"required"`
	Position *Position    `yaml:"position"`
	Bucket   *Bucket      `yaml:"bucket"`
	Lookup   *TableName   `yaml:"lookup"`
	Views    []View       `yaml:"views" config:"required"`

	at place
}

// Position names the columns that hold a row's coordinates.
type Position struct {
	Lat Identifier `yaml:"lat" config:"required"`
	Lon Identifier `yaml:"lon" config:"required"`
}

// Errorf returns an error that points at the source's place in the file.
func (s Source) Errorf(format string, args ...any) error {
	return s.at.errorf("source %s: %w", s.Table, fmt.Errorf(format, args...))
}

func (s *Source) check(b block) {
	s.at = b.place(b.node)
	if s.Table.Name != "" && s.Table.Keyspace == "" {
		b.failf("table", "name the keyspace too, as KEYSPACE.%s", s.Table)
	}
	if s.Lookup != nil && s.Lookup.Keyspace == "" {
		s.Lookup.Keyspace = s.Table.Keyspace
	}
	if s.Bucket != nil && s.Bucket.Auto {
		b.failf("bucket", "auto is for views; here, describe the source's own bucket, such as {column: bucket, unit: hour}")
	}
	seen := map[Identifier]bool{}
	for _, column := range s.Entity {
		if column != "" && seen[column] {
			b.failf("entity", "%s is listed twice", column)
		}
		seen[column] = true
	}
	if s.Time != "" && seen[s.Time] {
		b.failf("time", "%s is part of the entity; name the column that holds the event time", s.Time)
	}
}

func (p *Position) check(b block) {
	if p.Lat != "" && p.Lat == p.Lon {
		b.failf("lon", "lat and lon name the same column")
	}
}

// Bucket describes a time bucket in a partition key. Unit and Type are in lower case.
type Bucket struct {
	// Auto is set by `bucket: auto`, and then nothing else is.
	Auto   bool
	Column Identifier `yaml:"column" config:"required"`
	Unit   string     `yaml:"unit" config:"required" oneof:"hour,day,month"`
	// Type is empty unless the file gives one.
	Type     string `yaml:"type" oneof:"text,varchar,ascii,int,bigint,date,timestamp"`
	Format   string `yaml:"format"`
	Timezone string `yaml:"timezone"`
}

// Location returns the zone in which buckets begin and end: UTC unless Timezone is set.
func (b Bucket) Location() (*time.Location, error) {
	if strings.EqualFold(b.Timezone, "UTC") {
		return time.UTC, nil
	}
	// Local could differ from node to node, and with it a row's partition.
	location, err := time.LoadLocation(b.Timezone)
	if err != nil || location == time.Local {
		return nil, fmt.Errorf("%q is not a time zone: expected UTC or a name such as Europe/London", b.Timezone)
	}
	return location, nil
}

func (b *Bucket) decodeNode(d *decoder, n *yaml.Node, key string) {
	switch {
	case n.Kind == yaml.MappingNode:
		d.fields(n, reflect.ValueOf(b).Elem(), key)
	case strings.EqualFold(strings.TrimSpace(n.Value), "auto"):
		b.Auto = true
	default:
		d.failf(n, key, "expected auto, or a block such as {column: month, unit: month}")
	}
}

func (b *Bucket) check(at block) {
	if _, err := b.Location(); err != nil {
		at.failf("timezone", "%w", err)
	}
}

// View holds the keys that all kinds of view share. The others wait for Decode.
type View struct {
	// Kind is in lower case.
	Kind string `yaml:"kind" config:"required"`
	// Name is as typed, and unique in the file.
	Name string `yaml:"name" config:"required"`
	// Retention is zero when the view mirrors its source.
	Retention Duration `yaml:"retention"`

	at   place
	dir  string
	node *yaml.Node
}

var viewName = regexp.MustCompile(`^["\w][-."\w]{0,199}$`)

func (v *View) decodeNode(d *decoder, n *yaml.Node, key string) {
	v.at, v.dir, v.node = d.place(n), d.dir, n
	d.someFields(n, reflect.ValueOf(v).Elem(), key, func(string) bool { return true })
}

func (v *View) check(b block) {
	v.Kind = strings.ToLower(v.Kind)
	if v.Name != "" && !viewName.MatchString(v.Name) {
		b.failf("name", "expected up to 200 ASCII letters, digits, underscores, hyphens and dots")
	}
}

// Decode reads the view's remaining keys into options, a pointer to a struct, and refuses any that
// it has no field for. Fields whose keys are absent keep their values, so set defaults first.
//
// A field is named by its `yaml` tag. It may also carry `config:"required"` or `config:"path"`,
// and a string `oneof:"a,b"`. It is a string, bool, int, float64, encoding.TextUnmarshaler or type
// of this package, or a struct, pointer or slice of those. A slice also takes a single value.
func (v View) Decode(options any) error {
	if v.node == nil {
		return nil
	}
	d := &decoder{file: v.at.file, dir: v.dir, prefix: "view " + v.Name + ": "}
	shared := fieldsOf(reflect.TypeFor[View]())
	d.alsoKnown = shared.keys()
	d.someFields(v.node, reflect.ValueOf(options).Elem(), "", func(key string) bool { return shared.find(key) != nil })
	return d.err()
}

// Table reads the view's name as that of a Cassandra table.
func (v View) Table(defaultKeyspace string) (TableName, error) {
	table, err := ParseTableName(v.Name)
	if err != nil {
		return TableName{}, v.Errorf("%w", err)
	}
	if table.Keyspace == "" {
		table.Keyspace = defaultKeyspace
	}
	return table, nil
}

// Errorf returns an error that points at the view's place in the file.
func (v View) Errorf(format string, args ...any) error {
	return v.at.errorf("view %s: %w", v.Name, fmt.Errorf(format, args...))
}
