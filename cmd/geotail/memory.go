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

// The daemon and the sweeps share their machine with a database, so they collect garbage early.
const (
	gcPercent = 50
	// The limit leaves room under 100 MB for the binary. It rises with the entities in memory, or collecting would never end.
	leastMemoryLimit, runtimeOverhead = 74 << 20, 12 << 20
)

// spareMemory steers the garbage collector until ctx ends, unless the operator does.
func spareMemory(ctx context.Context) {
	if os.Getenv("GOGC")+os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	debug.SetGCPercent(gcPercent)
	live, limit := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, int64(0)
	deliver.Every(ctx, 500*time.Millisecond, func() {
		metrics.Read(live)
		if wanted := max(leastMemoryLimit, int64(live[0].Value.Uint64())*5/4+runtimeOverhead); wanted != limit {
			limit = wanted
			debug.SetMemoryLimit(limit)
		}
	})
	debug.SetMemoryLimit(math.MaxInt64)
}
