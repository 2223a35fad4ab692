package suggest

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
)

const sampledPartitions = 50

var bucketName = regexp.MustCompile(`(?i)(^|_)(bucket|hour|day|date|week|month|year|period)($|_)`)

// spellings are the buckets that are tried, the narrowest first.
var spellings = []config.Bucket{
	{Unit: "hour"}, {Unit: "hour", Format: "yyyy-MM-dd HH"}, {Unit: "hour", Format: "yyyy-MM-dd-HH"}, {Unit: "hour", Format: "yyyyMMddHH"},
	{Unit: "day"}, {Unit: "day", Format: "yyyyMMdd"}, {Unit: "month"}, {Unit: "month", Format: "yyyyMM"},
}

type bucket struct {
	// column is nil if the table has no bucket.
	column *schema.Column
	// spelling is nil if the rows do not show how the bucket follows from the time.
	spelling *config.Bucket
}

// findBucket goes by the rows, since a wrong unit or format would hide them from queries. A name only keeps a column out of the entity.
func findBucket(ctx context.Context, session *cql.Session, table *schema.Table) (found bucket, err error) {
	if len(table.PartitionKey) < 2 {
		return found, nil
	}
	var rows [][][]byte
	text := fmt.Sprintf("SELECT %s FROM %s PER PARTITION LIMIT 1 LIMIT %d", cql.Names(table.Columns[:len(table.PartitionKey)+1]), table.Quoted(), sampledPartitions)
	err = session.Select(ctx, cql.Query{Text: text, Consistency: cql.LocalOne}, func(row [][]byte) error {
		if row[len(row)-1] != nil { // a partition of static columns alone has no time
			rows = append(rows, slices.Clone(row))
		}
		return nil
	})
	if err != nil {
		return found, fmt.Errorf("sample %s: %w", table, err)
	}
	for _, column := range table.PartitionKey {
		if i := slices.IndexFunc(spellings, func(b config.Bucket) bool { return explains(b, table, column, rows) }); i >= 0 {
			return bucket{column, &spellings[i]}, nil
		}
		if bucketName.MatchString(column.Name) {
			found.column = column
		}
	}
	return found, nil
}

func explains(spelling config.Bucket, table *schema.Table, column *schema.Column, rows [][][]byte) bool {
	calendar, err := sinks.NewCalendar(spelling, column.Type)
	return err == nil && len(rows) > 0 && !slices.ContainsFunc(rows, func(row [][]byte) bool {
		millis, ok := schema.Millis(table.Clustering[0].Type, row[len(row)-1])
		return !ok || !bytes.Equal(calendar.Value(millis), row[column.Index])
	})
}

func (b bucket) yaml() string {
	switch {
	case b.column == nil:
		return ""
	case b.spelling == nil:
		return fmt.Sprintf("    # No rows show how the bucket follows from the time. `query recent` and `range` need to be told:\n"+
			"    # bucket: {column: %s, unit: day}\n", spell(b.column.Name))
	case b.spelling.Format != "":
		return fmt.Sprintf("    bucket: {column: %s, unit: %s, format: %s}\n", spell(b.column.Name), b.spelling.Unit, b.spelling.Format)
	}
	return fmt.Sprintf("    bucket: {column: %s, unit: %s}\n", spell(b.column.Name), b.spelling.Unit)
}
