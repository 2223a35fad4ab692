package geohash

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/resync"
)

const (
	// regionLength makes a region about 1,000 km wide.
	regionLength = 2
	// rootPeriod, with the empty region, is the partition that lists each region's periods.
	rootPeriod = math.MinInt32
	// maxRemembered bounds the memory spent on skipping entries that are already written.
	maxRemembered = 50_000
)

// cellIndex lists the cells that hold rows in each slot, so that a large box
// reads no empty ones. It is written before the rows.
type cellIndex struct {
	session *cql.Session
	table   cql.Table

	mu      sync.Mutex
	written map[occupied]struct{}
}

// occupied says that a cell holds rows in a slot or, in the root partition, that a region does in a period.
type occupied struct {
	period int32
	region string
	cell   string
	slot   int32
	until  int64
}

func newCellIndex(env *resync.Env) (*cellIndex, error) {
	table, err := env.Table("_cells")
	table.Columns = []schema.Column{
		cql.Column("period", "int", schema.PartitionKey),
		cql.Column("region", "text", schema.PartitionKey),
		// The slot leads, so that a wide box over a few minutes does not read days of entries.
		cql.Column("slot", "int", schema.Clustering),
		cql.Column("cell", "text", schema.Clustering),
		cql.Column("until", "int", schema.Clustering),
	}
	return &cellIndex{session: env.Session, table: table, written: map[occupied]struct{}{}}, err
}

func (c *cellIndex) record(ctx context.Context, rows []*sinks.Row) error {
	fresh := map[occupied]struct{}{}
	c.mu.Lock()
	for _, row := range rows {
		slot := resync.Slot(row.Millis)
		entry := occupied{resync.Period(slot), row.Place[:regionLength], row.Place, slot, resync.Until(row.Expires)}
		if _, known := c.written[entry]; known {
			continue
		}
		fresh[entry] = struct{}{}
		root := occupied{period: rootPeriod, cell: entry.region, slot: entry.period, until: entry.until}
		if _, known := c.written[root]; !known {
			fresh[root] = struct{}{}
		}
	}
	c.mu.Unlock()
	if len(fresh) == 0 {
		return nil
	}

	insert, now := c.table.Insert(), time.Now().UnixMicro()
	partitions := cql.GroupBy(slices.Collect(maps.Keys(fresh)), func(e occupied) occupied { return occupied{period: e.period, region: e.region} })
	err := cql.Write(ctx, c.session, partitions, func(b *cql.Batch, entry occupied) {
		b.Add(insert)
		b.Int(entry.period)
		b.Text(entry.region)
		b.Int(entry.slot)
		b.Text(entry.cell)
		b.Int(int32(entry.until))
		b.BigInt(now)
		b.TTL(entry.until)
	})
	if err != nil {
		return fmt.Errorf("write %s: %w", c.table, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.written) > maxRemembered {
		clear(c.written)
	}
	maps.Copy(c.written, fresh)
	return nil
}
