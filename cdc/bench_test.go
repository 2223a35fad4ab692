package cdc

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/geotail/geotail/cdc/commitlog"
)

// BenchmarkNotice measures the time from a marker to its row, with markers as on a busy node and on an idle one.
func BenchmarkNotice(b *testing.B) {
	for name, interval := range map[string]time.Duration{"active": 100 * time.Millisecond, "idle": activeFor} {
		b.Run(name, func(b *testing.B) {
			node := newBench(b)
			node.size = 1 << 20
			f := node.segment(1).rows(0)
			cursor := node.open().cursors["a"]
			node.run()
			node.drain(cursor)
			var delays []time.Duration
			for b.Loop() {
				time.Sleep(interval + rand.N(2*idlePoll))
				f.rows(1)
				marked := time.Now()
				for cursor.Wait(b.Context(), patience); node.drain(cursor) == nil; {
					cursor.Wait(b.Context(), patience)
				}
				delays = append(delays, time.Since(marked))
			}
			slices.Sort(delays)
			b.ReportMetric(delays[len(delays)/2].Seconds()*1000, "p50-ms")
			b.ReportMetric(delays[len(delays)-1].Seconds()*1000, "max-ms")
		})
	}
}

func BenchmarkIdleStore(b *testing.B) {
	node := newBench(b)
	node.segment(1).rows(0)
	node.segment(2)
	node.open().run()
	cpu := func() time.Duration {
		var usage unix.Rusage
		must(0, unix.Getrusage(unix.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := cpu()
	for b.Loop() {
		time.Sleep(time.Second)
	}
	b.ReportMetric(100*(cpu()-before).Seconds()/b.Elapsed().Seconds(), "%-of-a-core")
}

// BenchmarkBacklog takes b.N segments of 200 rows from cdc_raw and reads them.
func BenchmarkBacklog(b *testing.B) {
	node := newBench(b)
	for n := range int64(b.N) {
		must(0, node.segment(n).rows(span(1, 200)...).complete().file.Close())
	}
	b.ResetTimer()
	cursor := node.open().cursors["a"]
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	node.turn()
	for cursor.Next(b.Context(), func(*commitlog.Change) error { return nil }) == nil {
		continue
	}
	must(0, cursor.Save(cursor.Position(), nil))
	node.turn()
	b.ReportMetric(float64(memory.HeapSys)/(1<<20), "heap-MiB")
}
