package main

import (
	"errors"
	"io"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/geotail/geotail/cdc/commitlog"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/test/bench/measure"
)

// readOurs opens and reads the file in every pass, as Cassandra's reader does.
func readOurs(path string, catalog *schema.Catalog, table *schema.Table, length time.Duration) (r measure.Round, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var reader commitlog.Reader
	decoder := commitlog.NewDecoder(catalog, func(t *schema.Table) bool { return t == table })
	visit := func(c *commitlog.Change) error {
		s := r.Sums
		s.Mutations++
		for i := range c.Cells {
			if cell := &c.Cells[i]; !cell.Deleted { // to Cassandra, clearing a collection is not a cell
				s.Cells++
				s.Bytes += int64(len(cell.Value))
				s.Timestamps += cell.Timestamp
			}
		}
		r.Sums = s
		return nil
	}
	pass := func() error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		reader.Reset(file, 0)
		reader.Finish()
		for r.Sums = (measure.Sums{}); ; {
			entry, err := reader.Next()
			if err != nil {
				if errors.Is(err, io.EOF) {
					return nil
				}
				return err
			}
			if err := decoder.Decode(entry.Mutation, visit); err != nil {
				return err
			}
		}
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start, cpu := time.Now(), threadTime()
	for ; err == nil && time.Since(start) < length; r.Passes++ {
		err = pass()
	}
	r.Wall, r.CPU = time.Since(start), threadTime()-cpu
	runtime.ReadMemStats(&after)
	r.Allocations = after.Mallocs - before.Mallocs
	return r, err
}

func threadTime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now) // this clock always exists on Linux
	return time.Duration(now.Nano())
}
