package resync

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
)

// formatVersion covers a view's record, tables, ledger, to-do list and documents.
const formatVersion = 1

// Record is what the cluster remembers of a view.
type Record struct {
	sinks.Definition
	// Incomplete says why the view needs a backfill; it is empty once it has had one.
	Incomplete string
	// Floor is a time in milliseconds. A sweep of the source may have put rows
	// from before it into the view, which no daemon has seen in its log.
	Floor int64
}

func (e *Env) records() cql.Table {
	return Shared(e.Source.Table.Keyspace, "views",
		cql.Column("name", "text", schema.PartitionKey),
		cql.Column("format", "int", schema.Regular),
		cql.Column("definition", "text", schema.Regular),
		cql.Column("incomplete", "text", schema.Regular),
		cql.Column("floor", "bigint", schema.Regular))
}

// SharedTables returns the tables that this package keeps in the source's keyspace.
func (e *Env) SharedTables() []cql.Table {
	return []cql.Table{e.records(), e.remindersTable(), e.progressTable()}
}

// ReadRecord returns nil for a view that init has not set up.
func (e *Env) ReadRecord(ctx context.Context) (*Record, error) {
	table := e.records()
	if e.Catalog.Table(table.Keyspace, table.Name) == nil {
		return nil, nil
	}
	var record *Record
	query := cql.Query{Text: "SELECT format, definition, incomplete, floor FROM " + table.String() + " WHERE name = ?", Args: e.nameArg()}
	err := e.Session.Select(ctx, query, func(row [][]byte) error {
		if row[1] == nil {
			return nil
		}
		if format := cql.Integer(row[0]); format != formatVersion {
			return fmt.Errorf("it has format %d, and this release reads format %d: upgrade geotail", format, formatVersion)
		}
		record = &Record{Incomplete: string(row[2]), Floor: cql.Integer(row[3])}
		return json.Unmarshal(row[1], &record.Definition)
	})
	if err != nil {
		return nil, fmt.Errorf("read the record of view %s in %s: %w", e.View.Name, table, err)
	}
	return record, nil
}

// Inherit lets a view go on, with its rows, from a source that is a history
// view of the table that it was set up on. Call it before the view is built.
func (e *Env) Inherit(ctx context.Context, record *Record) error {
	if record == nil || record.Fixed["source"] == e.Source.Table.String() {
		return nil
	}
	var history map[string]string
	err := e.Session.Select(ctx, cql.Query{Text: "SELECT definition FROM " + e.records().String()}, func(row [][]byte) error {
		var other sinks.Definition
		if json.Unmarshal(row[0], &other) == nil && other.Fixed["table"] == e.Source.Table.String() && other.Fixed["source"] == record.Fixed["source"] {
			history = other.Fixed
		}
		return nil
	})
	if err != nil || history == nil {
		return err
	}
	if e.Source.Calendar == nil || e.Source.Calendar.String() != history["bucket"] {
		return e.View.Errorf("its new source %s needs the `bucket:` block that it had as a history view (%s)", e.Source.Table, history["bucket"])
	}
	e.formerSource, e.Source.Derived = record.Fixed["source"], true
	return nil
}

func (e *Env) nameArg() [][]byte { return [][]byte{cql.Text(e.View.Name)} }

func (e *Env) updateRecord(ctx context.Context, clause string, args ...[]byte) error {
	text := fmt.Sprintf("UPDATE %s %s WHERE name = ?", e.records(), clause)
	return e.Session.Exec(ctx, cql.Query{Text: text, Args: append(args, e.nameArg()...)})
}

// StoreDefinition records a view's definition, and why it is incomplete, if it is.
func (e *Env) StoreDefinition(ctx context.Context, definition sinks.Definition, incomplete string) error {
	text, err := json.Marshal(definition)
	if err != nil {
		return err
	}
	return e.updateRecord(ctx, "SET format = ?, definition = ?, incomplete = ?", cql.Int(formatVersion), text, cql.Text(incomplete))
}

// SetIncomplete records why the view needs a backfill or, given "", that it does not.
func (e *Env) SetIncomplete(ctx context.Context, why string) error {
	return e.updateRecord(ctx, "SET incomplete = ?", cql.Text(why))
}

// raiseFloor writes the floor at its own value, so that the highest wins.
func (e *Env) raiseFloor(ctx context.Context, millis int64) error {
	return e.updateRecord(ctx, "USING TIMESTAMP ? SET floor = ?", cql.BigInt(millis*1000), cql.BigInt(millis))
}

// Check refuses a definition that the stored view cannot serve.
func (r *Record) Check(want sinks.Definition) error {
	const steps = "To change that, give the view a new name, run `geotail init` and `geotail backfill`, switch its readers, then remove the old one"
	settings := maps.Clone(want.Fixed)
	maps.Copy(settings, r.Fixed)
	for _, setting := range slices.Sorted(maps.Keys(settings)) {
		if r.Fixed[setting] != want.Fixed[setting] {
			return fmt.Errorf("it was set up with %s %q, and would now have %q. %s", setting, r.Fixed[setting], want.Fixed[setting], steps)
		}
	}
	for name, cqlType := range want.Columns {
		if stored, has := r.Columns[name]; has && stored != cqlType {
			return fmt.Errorf("it was set up with column %s as %s, which is now %s. %s", name, stored, cqlType, steps)
		}
	}
	return nil
}

// Lacks returns the columns of a definition that the stored view does not have.
func (r *Record) Lacks(want sinks.Definition) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(want.Columns)), func(name string) bool { return r.Columns[name] != "" })
}
