// Package query parses requests, reads views and writes their rows, for the
// command line and HTTP alike.
package query

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/geo"
	"github.com/geotail/geotail/sinks"
)

// Kind is a question that views answer.
type Kind string

// The kinds.
const (
	Box    Kind = "box"
	Latest Kind = "latest"
	Recent Kind = "recent"
	Range  Kind = "range"
)

// Kinds lists them.
var Kinds = []Kind{Box, Latest, Recent, Range}

// DefaultRecent is how many rows a Recent request asks for if it does not say.
const DefaultRecent = 200

// Parameter is a flag of a query command, and a parameter of its URL.
type Parameter struct {
	Name, Usage string
	// Switch is set if it needs no value.
	Switch bool
	// only lists the kinds that take it; nil is all.
	only []Kind
}

var parameters = []Parameter{
	{Name: "bbox", only: []Kind{Box}, Usage: "the box as `WEST,SOUTH,EAST,NORTH`; west above east crosses the antimeridian"},
	{Name: "lat", only: []Kind{Box}, Usage: "latitudes `MIN:MAX`, alone or with --lon"},
	{Name: "lon", only: []Kind{Box}, Usage: "longitudes `WEST:EAST`, alone or with --lat"},
	{Name: "group", only: []Kind{Latest}, Usage: "the `VALUE` of the group column, such as a depot's id"},
	{Name: "entity", only: []Kind{Recent, Range}, Usage: "the entity's `VALUE`; repeat it if the entity has several columns"},
	{Name: "n", only: []Kind{Recent}, Usage: "the `NUMBER` of rows (default " + strconv.Itoa(DefaultRecent) + ")"},
	{Name: "from", Usage: "the earliest event `TIME`: 2027-01-02T13:00:00Z, '2027-01-02 13:00' or 2027-01-02 (UTC), epoch seconds or milliseconds, -15m, now"},
	{Name: "to", Usage: "the latest event `TIME`, included"},
	{Name: "view", Usage: "the `NAME` of the view to read, or of its source table (default: the first view that can answer)"},
	{Name: "format", Usage: "the output `FORMAT`: table, jsonl, csv, geojson or json (default: table on a terminal, else jsonl)"},
	{Name: "limit", Usage: "stop after this `NUMBER` of rows, and give a cursor if there are more"},
	{Name: "cursor", Usage: "go on from the `CURSOR` that the same query gave"},
	{Name: "timeout", Usage: "after this `DURATION`, give the rows read so far as a partial answer, with a cursor"},
	{Name: "count", Switch: true, Usage: "give only the number of rows"},
	{Name: "explain", Switch: true, Usage: "also show the cells and partitions read, and the time taken"},
}

// Parameters lists those that the kind takes.
func (k Kind) Parameters() []Parameter {
	return slices.DeleteFunc(slices.Clone(parameters), func(p Parameter) bool { return p.only != nil && !slices.Contains(p.only, k) })
}

// ErrInvalid marks a request that is itself at fault.
var ErrInvalid = errors.New("invalid request")

type invalid struct{ error }

func (invalid) Is(target error) bool { return target == ErrInvalid }

func invalidf(format string, args ...any) error { return invalid{fmt.Errorf(format, args...)} }

// Request is a parsed query. Its caller fills in Format if it is empty.
type Request struct {
	Kind   Kind
	View   string
	Format Format
	// Limit and Timeout are zero for none.
	Limit   int
	Timeout time.Duration
	// Total is how many rows all pages give together, or zero for all there are.
	Total int
	// MaxBytes, unless zero, ends a page once this much is written.
	MaxBytes       int
	Count, Explain bool

	box    geo.Box
	group  string
	entity []string
	window sinks.Span
	// question is what a cursor must have been given for.
	question string
	cursor   *cursor
	now      time.Time
}

// Parse reads a request's parameters. Its errors are ErrInvalid.
func Parse(kind Kind, values url.Values, now time.Time) (*Request, error) {
	r := &Request{Kind: kind, View: values.Get("view"), group: values.Get("group"), entity: values["entity"], now: now}
	if err := r.parse(values); err != nil {
		return nil, invalid{err}
	}
	return r, nil
}

func (r *Request) parse(values url.Values) (err error) {
	if err := checkNames(r.Kind, values); err != nil {
		return err
	}
	if err := r.parseSubject(values); err != nil {
		return err
	}
	if r.window, err = ParseWindow(values.Get("from"), values.Get("to"), r.now); err != nil {
		return err
	}
	if r.Format, err = parseFormat(values.Get("format")); err != nil {
		return err
	}
	if r.Limit, err = parseNumber(values, "limit", 0); err != nil {
		return err
	}
	if r.Count, err = parseSwitch(values, "count"); err != nil {
		return err
	}
	if r.Count && r.Limit > 0 {
		return errors.New("count counts every row, so it takes no limit: leave one out")
	}
	if r.Explain, err = parseSwitch(values, "explain"); err != nil {
		return err
	}
	if text := values.Get("timeout"); text != "" {
		if r.Timeout, err = config.ParseDuration(text); err != nil || r.Timeout == 0 {
			return fmt.Errorf("timeout: %.60q is not a length of time such as 500ms or 30s", text)
		}
	}
	// The times go in as typed: -15m must not name another window on each page.
	r.question = fmt.Sprintf("%s %v %q %q %d %q %q", r.Kind, r.box, r.group, r.entity, r.Total, values.Get("from"), values.Get("to"))
	if text := values.Get("cursor"); text != "" {
		r.cursor, err = parseCursor(text, r.question)
	}
	return err
}

func checkNames(kind Kind, values url.Values) error {
	var names []string
	for _, parameter := range kind.Parameters() {
		names = append(names, parameter.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if !slices.Contains(names, name) {
			return fmt.Errorf("%s takes no parameter %.60q: %s", kind, name, config.DidYouMean(name, names))
		}
		if len(values[name]) > 1 && name != "entity" {
			return fmt.Errorf("%s is given %d times: give it once", name, len(values[name]))
		}
	}
	return nil
}

func (r *Request) parseSubject(values url.Values) (err error) {
	switch {
	case r.Kind == Box:
		r.box, err = parseBox(values.Get("bbox"), values.Get("lat"), values.Get("lon"))
	case r.Kind == Latest && r.group == "":
		err = errors.New("group is missing: give the value of the group column, such as a depot's id")
	case r.Kind != Latest && (len(r.entity) == 0 || len(r.entity) == 1 && r.entity[0] == ""):
		err = errors.New("entity is missing: give the value of the entity column, such as a vehicle's id")
	case r.Kind == Recent:
		r.Total, err = parseNumber(values, "n", DefaultRecent)
	}
	return err
}

func parseNumber(values url.Values, name string, absent int) (int, error) {
	text := strings.TrimSpace(values.Get(name))
	if text == "" {
		return absent, nil
	}
	number, err := strconv.ParseInt(text, 10, 31)
	if err != nil || number < 1 {
		return 0, fmt.Errorf("%s: %.60q is not a whole number from 1 to a billion", name, text)
	}
	return int(number), nil
}

// parseSwitch takes a name with no value as true.
func parseSwitch(values url.Values, name string) (bool, error) {
	text := values.Get(name)
	if text == "" {
		return values.Has(name), nil
	}
	on, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("%s: %.60q is neither true nor false", name, text)
	}
	return on, nil
}
