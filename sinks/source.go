package sinks

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
)

// ErrNoSource means that the source table does not exist.
var ErrNoSource = errors.New("the source table does not exist")

// Source is a configured source, resolved against the schema. Its indexes are
// places in a Row, where the primary key stands as in the table.
type Source struct {
	Config config.Source
	Table  *schema.Table
	// Entity is part or all of the partition key, in the configured order.
	Entity []int
	// Time is the first clustering column.
	Time int
	// KeyColumns counts the columns of the primary key.
	KeyColumns int
	// Lat and Lon are nil for a source with no position.
	Lat, Lon *schema.Column
	// Bucket and Calendar are nil unless the config describes the source's bucket.
	Bucket   *schema.Column
	Calendar *Calendar
	// Derived is set for a view that does not store the bucket, which follows from the event time.
	Derived bool
}

// ResolveSource checks a source against the schema, and names what is not supported.
func ResolveSource(cfg config.Source, catalog *schema.Catalog) (*Source, error) {
	table := catalog.Table(cfg.Table.Keyspace, cfg.Table.Name)
	if table == nil {
		return nil, cfg.Errorf("%w: %s", ErrNoSource, suggestTable(cfg.Table, catalog))
	}
	s := &Source{Config: cfg, Table: table, Time: len(table.PartitionKey), KeyColumns: len(table.PartitionKey) + len(table.Clustering)}
	if err := errors.Join(s.resolveEntity(), s.resolveTime(), s.resolvePosition(), s.resolveBucket(), s.checkKey()); err != nil {
		return nil, cfg.Errorf("%w", err)
	}
	return s, nil
}

func suggestTable(missing config.TableName, catalog *schema.Catalog) string {
	var names []string
	for _, table := range catalog.Tables() {
		if !table.Dropped && !strings.HasPrefix(table.Keyspace, "system") {
			names = append(names, table.String())
		}
	}
	if nearest := config.Suggest(missing.String(), names); nearest != "" {
		return "create it, or did you mean " + nearest + "?"
	}
	return "create it, or correct its name"
}

// FindColumn looks a typed name up by its exact spelling, then by CQL's folding.
func FindColumn(table *schema.Table, name config.Identifier) (*schema.Column, error) {
	for _, spelling := range []string{name.Exact(), name.Name()} {
		if column := table.Column(spelling); column != nil {
			return column, nil
		}
	}
	var names []string
	for _, column := range table.Columns {
		names = append(names, column.Name)
	}
	return nil, fmt.Errorf("%s has no column %s: %s", table, name, config.DidYouMean(name.Exact(), names))
}

func (s *Source) resolveEntity() error {
	for _, name := range s.Config.Entity {
		column, err := FindColumn(s.Table, name)
		switch {
		case err != nil:
			return fmt.Errorf("entity: %w", err)
		case column.Role != schema.PartitionKey:
			return fmt.Errorf("entity: %s is a %s column, and only partition key columns are supported", column.Name, column.Role)
		case slices.Contains(s.Entity, column.Index):
			return fmt.Errorf("entity: %s is listed twice", column.Name)
		}
		s.Entity = append(s.Entity, column.Index)
	}
	return nil
}

func (s *Source) resolveTime() error {
	column, err := FindColumn(s.Table, s.Config.Time)
	switch {
	case err != nil:
		return fmt.Errorf("time: %w", err)
	case column.Type.Kind != schema.Timestamp && column.Type.Kind != schema.TimeUUID:
		return fmt.Errorf("time: %s is of type %s, and only timestamp and timeuuid are supported", column.Name, column.Type)
	case column.Role != schema.Clustering || column.Index != s.Time:
		return fmt.Errorf("time: %s is not the first clustering column, and no other place for it is supported", column.Name)
	}
	return nil
}

func (s *Source) resolvePosition() error {
	if s.Config.Position == nil {
		return nil
	}
	coordinate := func(name config.Identifier) (*schema.Column, error) {
		column, err := FindColumn(s.Table, name)
		switch {
		case err != nil:
			return nil, fmt.Errorf("position: %w", err)
		case !slices.Contains([]schema.Kind{schema.Double, schema.Float, schema.Decimal}, column.Type.Kind):
			return nil, fmt.Errorf("position: %s is of type %s, and only double, float and decimal are supported", column.Name, column.Type)
		case column.Role != schema.Regular:
			return nil, fmt.Errorf("position: %s is a %s column, and only regular columns are supported", column.Name, column.Role)
		}
		return column, nil
	}
	var latErr, lonErr error
	s.Lat, latErr = coordinate(s.Config.Position.Lat)
	s.Lon, lonErr = coordinate(s.Config.Position.Lon)
	if s.Lat != nil && s.Lat == s.Lon {
		return fmt.Errorf("position: lat and lon are both %s", s.Lat.Name)
	}
	return errors.Join(latErr, lonErr)
}

func (s *Source) checkKey() error {
	for _, column := range s.Table.Columns {
		if column.Type.Kind == schema.Counter {
			return fmt.Errorf("%s is a counter, and counter tables are not supported: the log does not hold their totals", column.Name)
		}
		if column.Index < s.KeyColumns && !column.Type.Scalar() {
			return fmt.Errorf("key column %s is of type %s, and only scalar key columns are supported", column.Name, column.Type)
		}
	}
	return nil
}

// TimeColumn returns the column that holds the event time.
func (s *Source) TimeColumn() *schema.Column { return s.Table.Columns[s.Time] }

// EntityColumns returns the entity's columns in the configured order.
func (s *Source) EntityColumns() []*schema.Column {
	columns := make([]*schema.Column, len(s.Entity))
	for i, index := range s.Entity {
		columns[i] = s.Table.Columns[index]
	}
	return columns
}

// Row wraps values packed with AppendValue, and borrows them.
func (s *Source) Row(packed []byte) Row {
	row := Row{packed: packed, Millis: NoTime}
	row.Entity = xxhash.Sum64(s.EntityKey(&row))
	if millis, ok := schema.Millis(s.TimeColumn().Type, row.Value(s.Time)); ok {
		row.Millis = millis
	}
	return row
}

// Pack copies values into a new row.
func (s *Source) Pack(values [][]byte) Row {
	size := 0
	for _, value := range values {
		size += lengthBytes + len(value)
	}
	packed := make([]byte, 0, size)
	for _, value := range values {
		packed = AppendValue(packed, value)
	}
	return s.Row(packed)
}

// EntityKey identifies the row's entity: its values, packed in the configured order.
func (s *Source) EntityKey(row *Row) []byte {
	if len(s.Entity) == 1 {
		return row.prefix(s.Entity[0] + 1)[len(row.prefix(s.Entity[0])):]
	}
	var key []byte
	for _, index := range s.Entity {
		key = AppendValue(key, row.Value(index))
	}
	return key
}

// EntityValues is the inverse of EntityKey.
func (s *Source) EntityValues(key []byte) [][]byte {
	return (&Row{packed: key}).Values(nil, len(s.Entity))
}

// EntityRow returns a row that holds an entity's key and nothing else.
func (s *Source) EntityRow(key []byte) Row {
	values := make([][]byte, s.Time)
	for i, value := range s.EntityValues(key) {
		values[s.Entity[i]] = value
	}
	return s.Pack(values)
}

// Partition identifies the row's source partition. Row accepts it.
func (s *Source) Partition(row *Row) []byte { return row.prefix(s.Time) }

// Key identifies the source row. Row accepts it.
func (s *Source) Key(row *Row) []byte { return row.prefix(s.KeyColumns) }

// KeyJSON spells the row's primary key as a JSON object.
func (s *Source) KeyJSON(row *Row) []byte {
	text := []byte{'{'}
	for i, value := range row.Values(nil, s.KeyColumns) {
		if value == nil {
			continue
		}
		if len(text) > 1 {
			text = append(text, ',')
		}
		column := s.Table.Columns[i]
		text = append(schema.AppendJSONString(text, []byte(column.Name)), ':')
		if spelled, err := schema.AppendJSON(text, column.Type, value); err == nil {
			text = spelled
		} else {
			text = fmt.Appendf(text, `"0x%x"`, value)
		}
	}
	return append(text, '}')
}

// TimeBound returns the marker with which CQL compares the time column to the
// low or the high end of a span.
func (s *Source) TimeBound(high bool) string {
	switch {
	case s.TimeColumn().Type.Kind == schema.Timestamp:
		return "?"
	case high:
		return "maxTimeuuid(?)"
	}
	return "minTimeuuid(?)"
}

// TimeValue serializes an event time for a TimeBound marker.
func (s *Source) TimeValue(millis int64) []byte {
	if s.TimeColumn().Type.Kind == schema.TimeUUID {
		// A timeuuid's 60 bits reach from 1582 to 5236, and wrap outside that.
		millis = min(max(millis, -12_219_292_800_000), 103_072_857_660_683)
	}
	return binary.BigEndian.AppendUint64(nil, uint64(millis))
}

// Token returns the token of the row's source partition.
func (s *Source) Token(row *Row) int64 {
	var values [4][]byte
	var key [128]byte
	return cql.Token(schema.AppendPartitionKey(key[:0], row.Values(values[:0], s.Time)))
}
