package main

import (
	"context"
	"math"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/geotail/geotail/sinks/deliver"
)

// The daemon and the sweeps share their machine with a database, so they let the heap grow
// only as far as it takes to keep collections to a few a second.
const (
	steerInterval, collectionsPerInterval = 500 * time.Millisecond, 3
	leastGCPercent, mostGCPercent         = 25, 100
	// The limit leaves room under 100 MB for the binary. It rises with the entities in memory, or collecting would never end.
	leastMemoryLimit, runtimeOverhead = 72 << 20, 12 << 20
)

// spareMemory steers the garbage collector until ctx ends, unless the operator does.
func spareMemory(ctx context.Context) {
	if os.Getenv("GOGC")+os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	defer debug.SetMemoryLimit(math.MaxInt64)
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	var before, percent, limit int64
	deliver.Every(ctx, steerInterval, func() {
		metrics.Read(samples)
		live, allocated := int64(samples[0].Value.Uint64()), int64(samples[1].Value.Uint64())
		headroom := (allocated - before) / collectionsPerInterval
		before = allocated
		// Each setting stops the world, so only changes are made.
		if wanted := min(max(100*headroom/(live+1), leastGCPercent), mostGCPercent); wanted != percent {
			percent = wanted
			debug.SetGCPercent(int(percent))
		}
		if wanted := max(leastMemoryLimit, live*5/4+runtimeOverhead); wanted != limit {
			limit = wanted
			debug.SetMemoryLimit(limit)
		}
	})
}
