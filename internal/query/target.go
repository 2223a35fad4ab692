package query

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/sinks"
)

// Reader is a view, or a source that is read directly. The interfaces of
// package sinks that it also has decide which kinds of query it answers.
type Reader interface {
	Shape() *sinks.Shape
}

// Target is something that a query can name.
type Target struct {
	// Name is a view's name or, for a source, its table's.
	Name string
	// Kind is the view's kind, or "source".
	Kind   string
	Source string
	// Reader is nil if the view could not be built.
	Reader Reader
	// Problem is why it cannot be read now.
	Problem error
	// Incomplete is why it needs a backfill, if it does.
	Incomplete string
}

// Answers reports whether the target is made for a kind of query.
func (t *Target) Answers(kind Kind) (answers bool) {
	switch kind {
	case Box:
		_, answers = t.Reader.(sinks.BoxReader)
		return answers && t.Reader.Shape().Lat != nil
	case Latest:
		_, answers = t.Reader.(sinks.GroupReader)
	case Recent, Range:
		_, answers = t.Reader.(sinks.EntityReader)
	}
	return answers
}

func (t *Target) goesBy(name string) bool {
	return strings.EqualFold(t.Name, name) || strings.EqualFold(t.Source, name)
}

// doubt ranks the targets that could answer; the lowest is chosen.
func (t *Target) doubt() int {
	switch {
	case t.Problem != nil:
		return 2
	case t.Incomplete != "":
		return 1
	}
	return 0
}

func (t *Target) warnings() []string {
	if t.Incomplete == "" {
		return nil
	}
	return []string{fmt.Sprintf("view %s is incomplete, so rows may be missing (%s): run `geotail backfill --view %[1]s`", t.Name, t.Incomplete)}
}

var needs = map[Kind]string{
	Box:    "a geohash or elasticsearch view of a source with a `position`",
	Latest: "a latest view",
	Recent: "a history view, or a source with a `bucket` block",
	Range:  "a history view, or a source with a `bucket` block",
}

// Choose returns the target with the given name or, given a source's name or
// none, the first of that source that can answer in full.
func Choose(targets []Target, kind Kind, name string) (*Target, error) {
	var (
		able     []*Target
		names    []string
		problems []error
	)
	for i := range targets {
		target := &targets[i]
		names = append(names, target.Name)
		switch named := strings.EqualFold(target.Name, name); {
		case name != "" && !target.goesBy(name):
		case target.Answers(kind) && named:
			return target, target.Problem
		case target.Answers(kind):
			able = append(able, target)
		case target.Reader == nil && (named || target.Name != target.Source):
			problems = append(problems, target.Problem)
		}
	}
	switch {
	case len(able) > 0:
		return best(able)
	case len(problems) > 0:
		return nil, problems[0]
	case name == "":
		return nil, invalidf("no view answers %s queries: they need %s", kind, needs[kind])
	case slices.ContainsFunc(targets, func(t Target) bool { return t.goesBy(name) }):
		return nil, invalidf("view: %s does not answer %s queries, which need %s", name, kind, needs[kind])
	}
	return nil, invalidf("view: the config has no view %.60q: %s", name, config.DidYouMean(name, names))
}

// best refuses to guess between views that would give different answers.
func best(able []*Target) (*Target, error) {
	var names []string
	for _, target := range able {
		names = append(names, target.Name)
	}
	if slices.ContainsFunc(able, func(t *Target) bool { return t.Source != able[0].Source || groupOf(t) != groupOf(able[0]) }) {
		return nil, invalid{errors.New("several views could answer, with different rows: name one as the view, from " + strings.Join(names, ", "))}
	}
	chosen := slices.MinFunc(able, func(a, b *Target) int { return cmp.Compare(a.doubt(), b.doubt()) })
	return chosen, chosen.Problem
}

func groupOf(target *Target) string {
	if reader, ok := target.Reader.(sinks.GroupReader); ok {
		return reader.Fields()[0].Name
	}
	return ""
}

// Fields returns the columns of the target's rows.
func (t *Target) Fields() []sinks.Field {
	if reader, ok := t.Reader.(sinks.GroupReader); ok {
		return reader.Fields()
	}
	columns := t.Reader.Shape().Columns
	fields := make([]sinks.Field, len(columns))
	for i, column := range columns {
		fields[i] = sinks.Field{Name: column.Name, Type: column.Type, Index: i}
	}
	return fields
}

// AgeField names the column that a Latest answer adds to the view's own.
func (t *Target) AgeField() string {
	name := "age_seconds"
	for slices.ContainsFunc(t.Fields(), func(field sinks.Field) bool { return field.Name == name }) {
		name = "gt_" + name
	}
	return name
}
