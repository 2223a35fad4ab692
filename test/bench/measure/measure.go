// Package measure is what the benchmarks share.
package measure

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/geotail/geotail/test/rig"
	"github.com/geotail/geotail/test/servers"
)

// Main is a benchmark's main function.
func Main(run func(context.Context) error) {
	flag.Parse()
	rig.Patience = 15 * time.Minute
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx)
	if stop(); err != nil {
		log.Fatal(err)
	}
}

// WithBed calls run with servers that have their optimising compilers, and room for millions of rows.
func WithBed(ctx context.Context, options rig.BedOptions, run func(*rig.Bed) error) error {
	options.Cassandra.FullJIT, options.Cassandra.HeapMB = true, 4096
	options.Elasticsearch.FullJIT, options.Elasticsearch.HeapMB = true, 2048
	bed, err := rig.StartBed(ctx, options)
	if err != nil {
		return err
	}
	defer bed.Set.Close()
	return run(bed)
}

// Percentile returns the least value that p percent of the values do not exceed.
func Percentile[T cmp.Ordered](values []T, p float64) T {
	return slices.Sorted(slices.Values(values))[max(int(math.Ceil(p/100*float64(len(values))))-1, 0)]
}

// Median returns that of a figure over some rounds.
func Median[R any, T cmp.Ordered](rounds []R, figure func(R) T) T {
	figures := make([]T, len(rounds))
	for i, round := range rounds {
		figures[i] = figure(round)
	}
	return Percentile(figures, 50)
}

// Repeat times do for about so long, and at least so many times.
func Repeat(length time.Duration, atLeast int, do func() error) ([]time.Duration, error) {
	var times []time.Duration
	for began := time.Now(); len(times) < atLeast || time.Since(began) < length; {
		started := time.Now()
		if err := do(); err != nil {
			return nil, err
		}
		times = append(times, time.Since(started))
	}
	return times, nil
}

// Millis is a duration as a number of milliseconds.
func Millis(d time.Duration) float64 { return d.Seconds() * 1000 }

// Usage is what a job cost.
type Usage struct {
	// CPU is the client's, and ServerCPU that of the Cassandra node meanwhile.
	Wall, CPU, ServerCPU time.Duration
	Memory               int64
}

// MedianUsage takes each figure's median.
func MedianUsage(rounds []Usage) Usage {
	return Usage{
		Wall:      Median(rounds, func(u Usage) time.Duration { return u.Wall }),
		CPU:       Median(rounds, func(u Usage) time.Duration { return u.CPU }),
		ServerCPU: Median(rounds, func(u Usage) time.Duration { return u.ServerCPU }),
		Memory:    Median(rounds, func(u Usage) int64 { return u.Memory }),
	}
}

// Job measures work that this process does.
func Job(bed *rig.Bed, do func() error) (Usage, error) {
	started, cpu, serverCPU := time.Now(), servers.CPUTime(os.Getpid()), servers.CPUTime(bed.Node.PID())
	err := do()
	return Usage{Wall: time.Since(started), CPU: servers.CPUTime(os.Getpid()) - cpu, ServerCPU: servers.CPUTime(bed.Node.PID()) - serverCPU}, err
}

// Command measures a geotail command, from its start to its exit. Its output is thrown away.
func Command(ctx context.Context, bed *rig.Bed, site *rig.Site, args ...string) (Usage, error) {
	var process *rig.Process
	usage, err := Job(bed, func() (err error) {
		var complaints strings.Builder
		if process, err = site.SpawnTo(nil, &complaints, args...); err != nil {
			return err
		}
		if code, err := process.Wait(ctx); err != nil || code != 0 {
			return cmp.Or(err, fmt.Errorf("geotail %s: exit code %d: %s", args, code, servers.Tail(complaints.String())))
		}
		return nil
	})
	if err == nil {
		usage.CPU, usage.Memory = process.CPUTime(), process.PeakMemory()
	}
	return usage, err
}

// Lines asks a daemon for a path, and counts the lines of the answer.
func Lines(ctx context.Context, site *rig.Site, path string) (int, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, site.URL+path, nil)
	if err != nil {
		return 0, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("%s: %s", path, response.Status)
	}
	var lines lineCounter
	_, err = io.Copy(&lines, response.Body)
	return int(lines), err
}

type lineCounter int

func (c *lineCounter) Write(text []byte) (int, error) {
	*c += lineCounter(bytes.Count(text, []byte{'\n'}))
	return len(text), nil
}

// AwaitQuiet waits until the servers have no flush, merge or compilation left to do.
func AwaitQuiet(ctx context.Context, bed *rig.Bed) error {
	const window = 500 * time.Millisecond
	used := func() time.Duration {
		if bed.Search == nil {
			return servers.CPUTime(bed.Node.PID())
		}
		return servers.CPUTime(bed.Node.PID()) + servers.GroupCPUTime(bed.Search.PID())
	}
	return rig.Eventually(ctx, func() error {
		before := used()
		if time.Sleep(window); used()-before > window/5 {
			return errors.New("the servers stay busy")
		}
		return nil
	})
}
