package resync

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
)

// The to-do list holds the resyncs that no log will ask for. It is in Cassandra,
// so that a backfill can add to it and it outlives a state directory. Nothing is
// ever deleted from it: each daemon remembers the time it has come to, and
// entries expire.
const (
	reminderSliceSeconds = 600
	reminderLifeSeconds  = 30 * 24 * 3600
)

// Reminder asks for a resync of a row's subject at a later time.
type Reminder struct {
	Row sinks.Row
	// Due is a Unix time in seconds.
	Due int64
	// Everywhere asks for the source to be read at ALL.
	Everywhere bool
}

func (e *Env) remindersTable() cql.Table {
	return Shared(e.Source.Table.Keyspace, "reminders",
		cql.Column("name", "text", schema.PartitionKey),
		cql.Column("slice", "bigint", schema.PartitionKey),
		cql.Column("due", "bigint", schema.Clustering),
		cql.Column("subject", "blob", schema.Clustering),
		cql.Column("everywhere", "boolean", schema.Clustering),
		// A subject may be an entity; this is a row of it.
		cql.Column("source_key", "blob", schema.Regular))
}

// Remind adds reminders to the to-do list.
func (r *Resyncer) Remind(ctx context.Context, reminders []Reminder) error {
	table := r.env.remindersTable()
	insert := table.Insert()
	// An entry must be there before its second begins, or the daemons may have passed it.
	for margin := int64(2); len(reminders) > 0; margin *= 2 {
		now := time.Now()
		for i := range reminders {
			reminders[i].Due = max(reminders[i].Due, now.Unix()+margin)
		}
		partitions := cql.GroupBy(reminders, func(reminder Reminder) int64 { return reminder.Due / reminderSliceSeconds })
		err := cql.Write(ctx, r.env.Session, partitions, func(b *cql.Batch, reminder Reminder) {
			b.Add(insert)
			b.Text(r.env.View.Name)
			b.BigInt(reminder.Due / reminderSliceSeconds)
			b.BigInt(reminder.Due)
			b.Value(r.shape.Subject(&reminder.Row))
			b.Value(cql.Boolean(reminder.Everywhere))
			b.Value(r.shape.Key(&reminder.Row))
			b.BigInt(now.UnixMicro())
			b.TTL(Until(reminder.Due + reminderLifeSeconds))
		})
		if err != nil {
			return fmt.Errorf("write %s: %w", table, err)
		}
		written := time.Now().Unix()
		reminders = slices.DeleteFunc(slices.Clone(reminders), func(reminder Reminder) bool { return reminder.Due > written })
	}
	return nil
}

// DoDue resyncs the reminders due after one Unix time, through another, for the rows that are ours.
func (r *Resyncer) DoDue(ctx context.Context, after, through int64, ours func(*sinks.Row) bool) error {
	batches := r.batches(ctx, r.settleWork)
	err := r.readReminders(ctx, "everywhere, source_key", after, through, func(values [][]byte) error {
		if row := r.shape.SavedKey(slices.Clone(values[1])); ours(&row) {
			t := batches.work.task(&row)
			t.everywhere = t.everywhere || values[0][0] != 0
		}
		return batches.applyIfFull()
	})
	if err != nil {
		return err
	}
	return batches.apply()
}

// CountDue counts the reminders due after one Unix time, through another.
func (r *Resyncer) CountDue(ctx context.Context, after, through int64) (count int64, err error) {
	err = r.readReminders(ctx, "COUNT(*)", after, through, func(values [][]byte) error {
		count += cql.Integer(values[0])
		return nil
	})
	return count, err
}

func (r *Resyncer) readReminders(ctx context.Context, columns string, after, through int64, visit func([][]byte) error) error {
	text := fmt.Sprintf("SELECT %s FROM %s WHERE name = ? AND slice = ? AND due > ? AND due <= ?", columns, r.env.remindersTable())
	after = max(after, through-reminderLifeSeconds)
	for slice := (after + 1) / reminderSliceSeconds; after < through && slice <= through/reminderSliceSeconds; slice++ {
		args := append(r.env.nameArg(), cql.BigInt(slice), cql.BigInt(after), cql.BigInt(through))
		if err := r.env.Session.Select(ctx, cql.Query{Text: text, Args: args}, visit); err != nil {
			return err
		}
	}
	return nil
}
