package history

import (
	"context"
	"slices"

	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/bucketed"
	"github.com/geotail/geotail/sinks/resync"
)

// NewSourceReader reads a source directly: one whose partition key is the entity, with or without a declared bucket.
// It does not use env.View.
func NewSourceReader(env *resync.Env) (sinks.EntityReader, error) {
	source := *env.Source
	source.Derived = source.Bucket != nil
	// No column has to be written again, so one that a view could not copy can still be shown.
	columns := slices.DeleteFunc(slices.Clone(source.Table.Columns), func(c *schema.Column) bool {
		return c.Role != schema.Regular || c.Type.Kind == schema.Tuple
	})
	return bucketed.SourceEntities(env, sinks.NewShape(&source, columns...), func(ctx context.Context) (*resync.Ledger, error) {
		return latestLedger(ctx, *env)
	})
}

// latestLedger returns the ledger of a complete latest view, which lists every partition of the source, or nil.
func latestLedger(ctx context.Context, env resync.Env) (*resync.Ledger, error) {
	for _, env.View = range env.Source.Config.Views {
		if env.View.Kind != "latest" || env.View.Retention != 0 {
			continue
		}
		record, err := env.ReadRecord(ctx)
		if err != nil {
			return nil, err
		}
		// One from before a cutover may not have seen every bucket yet.
		if record != nil && record.Incomplete == "" && record.Fixed["source"] == env.Source.Table.String() {
			return resync.NewLedger(&env)
		}
	}
	return nil, nil
}
