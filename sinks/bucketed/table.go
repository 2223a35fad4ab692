// Package bucketed keeps all of a source's rows in a Cassandra table whose
// partitions are bounded. Each holds one key for a stretch of event time, which
// is either a unit of the calendar or set by a plan that follows the sizes written.
package bucketed

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/resync"
)

// Table is most of a sinks.View. The view that embeds it locates each row: a
// row's Place is its key.
type Table struct {
	resync.Mirror
	store
	ledger         *resync.Ledger
	insert, delete string

	// These are unset for a table with a calendar.
	sizes   *sizes
	planner *planner
}

// Sizing is the options of a planned table. Zero means the default.
type Sizing struct {
	// PartitionSize is what partitions are kept near.
	PartitionSize config.Size
	// FirstBucket is the width of buckets until a plan sets another, and so of all that a backfill of the past fills.
	FirstBucket config.Duration
	// KeepOriginal is how long a partition is kept up to date after readers have left it for its split.
	KeepOriginal config.Duration
}

const (
	defaultPartitionSize = 10 << 20
	minPartitionSize     = 16 << 10
	maxPartitionSize     = 50 << 20
	defaultKeepOriginal  = config.Duration(10 * time.Minute)
)

// New describes a planned table. Its key is a text column of the given name or, given none, the entity.
func New(env *resync.Env, shape *sinks.Shape, keyColumn string, sizing Sizing) (*Table, error) {
	target := int64(cmp.Or(sizing.PartitionSize, defaultPartitionSize))
	if target < minPartitionSize || target > maxPartitionSize {
		return nil, fmt.Errorf("partition_size %s is outside %s to %s", sizing.PartitionSize, config.Size(minPartitionSize), config.Size(maxPartitionSize))
	}
	if width := sizing.FirstBucket.Std(); width < minWidth || width > maxWidth {
		return nil, fmt.Errorf("first_bucket %s is outside %s to %s", sizing.FirstBucket, minWidth, config.Duration(maxWidth))
	}
	t, err := newTable(env, shape, keyColumn)
	if err != nil {
		return nil, err
	}
	t.addPart(bucketPart, cql.Column("gt_bucket", "timestamp", schema.PartitionKey))
	t.addPart(shardPart, cql.Column("gt_shard", "int", schema.PartitionKey))
	if t.plans, err = newPlans(env, sizing.FirstBucket.Std()); err != nil {
		return nil, err
	}
	if t.sizes, err = newSizes(env, target); err != nil {
		return nil, err
	}
	t.planner = newPlanner(t, target, cmp.Or(sizing.KeepOriginal, defaultKeepOriginal).Std())
	return t, t.layOut()
}

// NewCalendar describes a table that is keyed by the entity and a calendar's bucket, and has no column of our own.
func NewCalendar(env *resync.Env, shape *sinks.Shape, bucketColumn string, calendar *sinks.Calendar) (*Table, error) {
	t, err := newTable(env, shape, "")
	if err != nil {
		return nil, err
	}
	t.calendar = calendar
	t.addPart(bucketPart, schema.Column{Name: bucketColumn, Type: calendar.Type, Role: schema.PartitionKey})
	if life := t.life(); life > 0 {
		// For the application's own writes, after a cutover.
		t.data.Options = []string{fmt.Sprintf("default_time_to_live = %d", int64(life.Seconds()))}
	}
	return t, t.layOut()
}

func newTable(env *resync.Env, shape *sinks.Shape, keyColumn string) (*Table, error) {
	data, err := env.Table("")
	if err != nil {
		return nil, err
	}
	t := &Table{Mirror: resync.NewMirror(env, shape), store: store{env: env, shape: shape, data: data}}
	if keyColumn != "" {
		t.addPart(textPart, cql.Column(keyColumn, "text", schema.PartitionKey))
	} else {
		for _, i := range slices.Sorted(slices.Values(shape.Entity)) {
			t.addPart(i, *shape.Columns[i])
		}
	}
	t.ledger, err = resync.NewLedger(env)
	return t, err
}

func (s *store) addPart(part int, column schema.Column) {
	s.parts, s.data.Columns = append(s.parts, part), append(s.data.Columns, column)
}

// addColumns adds those that are not in the partition key, the given ones first.
func (s *store) addColumns(first ...int) {
	for i := range s.shape.Columns {
		first = append(first, i)
	}
	for _, i := range first {
		if slices.Contains(s.order, i) || slices.Contains(s.parts, i) || s.shape.Derives(i) {
			continue
		}
		column := *s.shape.Columns[i]
		if column.Descending = column.Descending && s.byEntity(); i < s.shape.KeyColumns {
			column.Role = schema.Clustering
			s.clustering++
		}
		s.order, s.data.Columns = append(s.order, i), append(s.data.Columns, column)
	}
}

func (t *Table) layOut() error {
	t.addColumns(append([]int{t.shape.Time}, t.shape.Entity...)...)
	for i, column := range t.data.Columns {
		if slices.ContainsFunc(t.data.Columns[:i], func(c schema.Column) bool { return c.Name == column.Name }) {
			return fmt.Errorf("the view's key has a column %s, and so has the source: name it otherwise, or list the `columns` without it", column.Name)
		}
	}
	// A table that was adopted may be sorted either way.
	if have := t.env.Catalog.Table(t.data.Keyspace, t.data.Name); have != nil && len(have.Clustering) == t.clustering {
		for i, column := range have.Clustering {
			t.data.Columns[len(t.parts)+i].Descending = column.Descending
		}
	}
	t.data.Options = append(t.data.Options, expiringOptions(t.life())...)
	t.insert, t.delete = t.data.Insert(), t.data.Delete()
	t.prepare()
	return nil
}

// expiringOptions suit a table whose rows only append and expire: whole files
// are dropped, and no read mixes old rows into new ones.
func expiringOptions(life time.Duration) []string {
	if life == 0 {
		return nil
	}
	const windows = 30
	unit, size := "HOURS", int64((life-1)/(windows*time.Hour)+1)
	if size >= 24 {
		unit, size = "DAYS", (size+23)/24
	}
	return []string{
		fmt.Sprintf("compaction = {'class': 'TimeWindowCompactionStrategy', 'compaction_window_unit': '%s', 'compaction_window_size': %d}", unit, size),
		"read_repair = 'NONE'",
	}
}

// Tables returns the tables for init to create, the rows' first.
func (t *Table) Tables() []cql.Table {
	tables := []cql.Table{t.data, t.ledger.Table}
	if t.plans != nil {
		tables = append(tables, t.plans.table, t.sizes.table)
	}
	return tables
}

// Definition implements sinks.Setup.
func (t *Table) Definition() sinks.Definition {
	definition := t.env.Definition(t.shape.Regular())
	definition.Fixed["key"] = cql.Names(t.data.Pointers()[:len(t.parts)+t.clustering])
	if t.plans != nil {
		definition.Fixed["first_bucket"] = config.Duration(time.Duration(t.plans.first.Width) * time.Millisecond).String()
	} else {
		definition.Fixed["bucket"], definition.Fixed["table"] = t.calendar.String(), t.data.Keyspace+"."+t.data.Name
	}
	return definition
}

// Identity implements sinks.Setup.
func (t *Table) Identity(context.Context) (string, error) { return t.env.TableIdentity(t.data) }

// Upkeep implements sinks.Writer. A plan that cannot move on holds no delivery up, so that is a notice and no error.
func (t *Table) Upkeep(ctx context.Context, _ func([]sinks.Row) error) error {
	if t.plans == nil {
		return nil
	}
	notice := ""
	if err := t.planner.work(ctx); err != nil && ctx.Err() == nil {
		notice = "partition plans and splits stand still: " + err.Error()
	}
	t.env.Stats.SetNotice("plans", notice)
	return ctx.Err()
}
