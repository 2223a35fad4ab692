package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/test/bench/measure"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/rig"
)

const fleetRate = 8000

// live runs the fleet into three views: at its own rate for five minutes, then faster until the lag grows.
func (b *bench) live(ctx context.Context) error {
	f := newFleet(fleet.Config{Vehicles: vehicles}, scaled(8_000_000))
	keyspace, site, err := b.threeViews(ctx, f)
	if err != nil {
		return err
	}
	if err := site.Start(ctx); err != nil {
		return err
	}
	daemon := site.Daemon()
	fmt.Printf("%8s %8s %8s %28s %11s %8s\n", "asked/s", "given/s", "seconds", "worst lag s, in each third", "daemon µs", "peak MB")
	run := func(rate int, length time.Duration) (held bool, err error) {
		var lags []float64
		cpu, before, began := daemon.CPUTime(), changes(site), time.Now()
		err = whileWriting(ctx, b.Session, keyspace, f, float64(rate), func() error {
			for ; time.Since(began) < length && ctx.Err() == nil; time.Sleep(500 * time.Millisecond) {
				lags = append(lags, worstLag(site))
			}
			return ctx.Err()
		})
		took := time.Since(began)
		if err := inTurn(func() error { return err }, func() error { return site.CatchUp(ctx) }); err != nil {
			return false, err
		}
		pings, third := changes(site)-before, len(lags)/3
		given, last := float64(pings)/took.Seconds(), slices.Max(lags[2*third:])
		fmt.Printf("%8d %8.0f %8.0f %14.1f %6.1f %6.1f %11.1f %8.0f\n", rate, given, took.Seconds(), slices.Max(lags[:third]), slices.Max(lags[third:2*third]), last,
			microsEach(daemon.CPUTime()-cpu, pings), float64(daemon.PeakMemory())/megabyte)
		return given > 0.98*float64(rate) && last < 3, nil
	}

	// While their compilers run, the servers cannot take the fleet's rate. A backlog's memory is measured elsewhere.
	if err := inTurn(
		func() error { _, err := run(fleetRate, 2*time.Minute); return err },
		func() error { return site.Stop(ctx) },
		func() error { return measure.AwaitQuiet(ctx, b.Bed) },
		func() error { return site.Start(ctx) },
	); err != nil {
		return err
	}
	daemon = site.Daemon()
	held, err := run(fleetRate, scaled(5*time.Minute))
	if err != nil {
		return err
	}
	memory, highest := daemon.PeakMemory(), 0
	cpu, idle := daemon.CPUTime(), scaled(time.Minute)
	time.Sleep(idle)
	idleShare := ratio(daemon.CPUTime()-cpu, idle)
	for rate := fleetRate; held; {
		highest = rate
		rate += fleetRate / 2
		if held, err = run(rate, scaled(30*time.Second)); err != nil {
			return err
		}
	}
	if err := site.Stop(ctx); err != nil {
		return err
	}
	jvm, err := b.jvmMemory(ctx, keyspace, f)
	fmt.Printf("highest rate that held: %d pings/s; idle: %.2f%% of a core\n", highest, 100*idleShare)
	fmt.Printf("peak memory at %d pings/s: %.0f MB, %.2f of the %.0f MB of a JVM that only decodes\n", fleetRate, float64(memory)/megabyte, float64(memory)/float64(jvm), float64(jvm)/megabyte)
	return err
}

func changes(site *rig.Site) int {
	report, _ := site.Report() // CatchUp fails if there is none
	return int(rig.View(report, rig.FleetGeohash).Changes)
}

func worstLag(site *rig.Site) (seconds float64) {
	report, _ := site.Report()
	for _, view := range report.Views {
		seconds = max(seconds, view.LagSeconds)
	}
	return seconds
}

// jvmMemory has CommitLogReader, with a heap of 256 MB at most, read a segment of the fleet's pings.
func (b *bench) jvmMemory(ctx context.Context, keyspace string, f *fleet.Fleet) (int64, error) {
	const segmentOfPings = 300_000
	if err := f.WriteN(ctx, b.Session, keyspace, 2*segmentOfPings); err != nil {
		return 0, err
	}
	segments, _ := filepath.Glob(filepath.Join(b.Node.CDCRaw, "*.log"))
	if len(segments) < 3 {
		return 0, os.ErrNotExist
	}
	var id [16]byte
	err := b.Session.Query("SELECT id FROM system_schema.tables WHERE keyspace_name = ? AND table_name = 'telemetry'", keyspace).ScanContext(ctx, &id)
	if err != nil {
		return 0, err
	}
	// The last two are the live one and the spare.
	reader, err := measure.StartJVMReader(ctx, b.Node, []string{"-Xmx256m"}, fleet.Schema("bench", "")[1], schema.TableID(id), segments[len(segments)-3])
	if err != nil {
		return 0, err
	}
	defer reader.Stop()
	round, err := reader.Read(5 * time.Second)
	if err == nil && round.Mutations == 0 {
		err = fmt.Errorf("CommitLogReader found no ping in %s", segments[len(segments)-3])
	}
	return reader.PeakMemory(), err
}
