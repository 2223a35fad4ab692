package rig

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"go.yaml.in/yaml/v3"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/test/servers"
)

// Oracle works out what views should hold from a plain scan of their sources,
// and compares that with plain scans of the views. Of the product it uses only
// the config parser.
type Oracle struct {
	Session *gocql.Session
	Search  *servers.Elasticsearch
}

// Difference is a row that a view has wrong. Want is empty for an extra row, and Have for a missing one.
type Difference struct{ View, Key, Want, Have string }

// Differences is sorted by view and key.
type Differences []Difference

func (d Differences) String() string {
	const shown = 12
	counts := map[string]int{}
	var examples strings.Builder
	for _, one := range d {
		if counts[one.View]++; counts[one.View] <= shown {
			fmt.Fprintf(&examples, "\n%s: %s\n\twant %s\n\thave %s", one.View, one.Key, cmp.Or(one.Want, "no row"), cmp.Or(one.Have, "no row"))
		}
	}
	return fmt.Sprintf("rows that differ, by view: %v%s", counts, &examples)
}

// viewSpec is the keys of a view that decide what it holds.
type viewSpec struct {
	config.View `yaml:"-"`
	Group       config.Identifier   `yaml:"group"`
	TimeAs      config.Identifier   `yaml:"time_as"`
	Columns     []config.Identifier `yaml:"columns"`
	Precision   int                 `yaml:"precision"`
	LocationAs  string              `yaml:"location_as"`
}

// Compare compares the named views of a config file, or all, with their sources.
func (o Oracle) Compare(ctx context.Context, configFile string, views ...string) (Differences, error) {
	text, err := os.ReadFile(configFile)
	if err != nil {
		return nil, err
	}
	cfg, err := config.Parse(text, configFile)
	if err != nil {
		return nil, err
	}
	var file struct {
		Sources []struct{ Views []yaml.Node }
	}
	if err := yaml.Unmarshal(text, &file); err != nil {
		return nil, err
	}
	var differences Differences
	for i, configured := range cfg.Sources {
		specs := make([]viewSpec, len(configured.Views))
		for j, view := range configured.Views {
			specs[j].View = view
			if err := file.Sources[i].Views[j].Decode(&specs[j]); err != nil {
				return nil, err
			}
		}
		if specs = chosen(specs, views, func(v viewSpec) string { return v.Name }); len(specs) == 0 {
			continue
		}
		source, err := o.readSource(ctx, configured)
		if err != nil {
			return nil, err
		}
		for _, spec := range specs {
			found, err := o.compareView(ctx, source, spec)
			if err != nil {
				return nil, fmt.Errorf("view %s: %w", spec.Name, err)
			}
			differences = append(differences, found...)
		}
	}
	slices.SortFunc(differences, func(a, b Difference) int { return cmp.Or(cmp.Compare(a.View, b.View), cmp.Compare(a.Key, b.Key)) })
	return differences, nil
}

// expectation is the rows that a view should hold, as text.
type expectation struct {
	// fields are the view's names for a row's values. The first keyed of them are its key.
	fields []string
	keyed  int
	// rows has the values that will do for each key: several, if rows tie for an entity's newest.
	rows map[string][]string
}

func (e *expectation) spell(values []string) (key, rest string) {
	return strings.Join(values[:e.keyed], " | "), "[" + strings.Join(values[e.keyed:], " | ") + "]"
}

func (e *expectation) add(values []string) {
	key, rest := e.spell(values)
	e.rows[key] = append(e.rows[key], rest)
}

func (o Oracle) compareView(ctx context.Context, source *source, spec viewSpec) (Differences, error) {
	want, err := o.expect(ctx, source, spec)
	if err != nil {
		return nil, err
	}
	var differences Differences
	hold := func(values []string) {
		key, have := want.spell(values)
		if !slices.Contains(want.rows[key], have) {
			differences = append(differences, Difference{spec.Name, key, strings.Join(want.rows[key], " or "), have})
		}
		delete(want.rows, key) // so a second copy is extra
	}
	if spec.Kind == "elasticsearch" {
		err = o.scanIndex(ctx, source, spec, want.fields, hold)
	} else {
		var table config.TableName
		if table, err = spec.Table(source.Table.Keyspace); err == nil {
			err = o.scanTable(ctx, table, want.fields, hold)
		}
	}
	for key, rows := range want.rows {
		differences = append(differences, Difference{View: spec.Name, Key: key, Want: rows[0]})
	}
	return differences, err
}

// kept reports whether a row is due, and within the view's retention.
func (spec viewSpec) kept(at, now time.Time) bool {
	return at.Year() >= 1 && !at.After(now.Add(5*time.Minute)) &&
		(spec.Retention == 0 || at.Add(spec.Retention.Std()).Unix() > now.Unix())
}
