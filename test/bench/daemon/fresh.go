package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"golang.org/x/sync/errgroup"

	"github.com/geotail/geotail/test/bench/measure"
	"github.com/geotail/geotail/test/fleet"
	"github.com/geotail/geotail/test/rig"
)

// freshness times single pings from the INSERT's answer until the latest table shows them, and
// until an index file in cdc_raw is next written, which is the first that other tailers hear of them.
func (b *bench) freshness(ctx context.Context) error {
	const loadedRate = 2000
	length, warmUp := scaled(time.Minute), scaled(30*time.Second)
	f := newFleet(fleet.Config{Vehicles: vehicles}, loadedRate*int((length+warmUp).Seconds()+20))
	keyspace, site, err := b.threeViews(ctx, f)
	if err != nil {
		return err
	}
	if err := site.Start(ctx); err != nil {
		return err
	}
	probe, err := rig.NewProbe(ctx, b.Session, keyspace)
	if err != nil {
		return err
	}
	fmt.Printf("%-16s %7s %18s %22s %16s\n", "", "pings", "ours p50, p99 ms", "index file p50, p99 ms", "sooner p50, p99")
	for _, phase := range []struct {
		name          string
		rate          float64
		quiet, length time.Duration
	}{{"", loadedRate, 0, warmUp}, {"2,000 pings/s", loadedRate, 0, length}, {"idle", 0, 300 * time.Millisecond, length * 3 / 2}} {
		var ours, theirs []time.Duration
		if err := whileWriting(ctx, b.Session, keyspace, f, phase.rate, func() (err error) {
			ours, theirs, err = b.probe(ctx, probe, phase.quiet, phase.length)
			return err
		}); err != nil {
			return err
		}
		if err := site.CatchUp(ctx); err != nil {
			return err
		}
		if phase.name == "" {
			continue
		}
		our50, our99, their50, their99 := measure.Percentile(ours, 50), measure.Percentile(ours, 99), measure.Percentile(theirs, 50), measure.Percentile(theirs, 99)
		fmt.Printf("%-16s %7d %11.0f %6.0f %15.0f %6.0f %8.0fx %5.0fx\n", phase.name, len(ours),
			measure.Millis(our50), measure.Millis(our99), measure.Millis(their50), measure.Millis(their99), ratio(their50, our50), ratio(their99, our99))
	}
	return nil
}

// whileWriting calls do while the fleet writes at a rate, which may be zero.
func whileWriting(ctx context.Context, session *gocql.Session, keyspace string, f *fleet.Fleet, rate float64, do func() error) error {
	ctx, stop := context.WithCancel(ctx)
	var writing errgroup.Group
	if rate > 0 {
		writing.Go(func() error {
			_, err := f.Live(ctx, session, keyspace, rate)
			return err
		})
	}
	err := do()
	stop()
	return errors.Join(err, writing.Wait())
}

func (b *bench) probe(ctx context.Context, probe *rig.Probe, quiet, length time.Duration) (ours, theirs []time.Duration, err error) {
	watching, stop := context.WithCancel(ctx)
	indexWrites := make(chan []time.Time)
	go func() { indexWrites <- watchIndexFiles(watching, b.Node.CDCRaw) }()
	acknowledged, ours, err := timePings(ctx, probe, quiet, length)
	stop()
	written := <-indexWrites
	for _, at := range acknowledged {
		if i, _ := slices.BinarySearchFunc(written, at, time.Time.Compare); i < len(written) {
			theirs = append(theirs, written[i].Sub(at))
		}
	}
	if len(theirs) == 0 {
		theirs = append(theirs, 0) // the run was shorter than Cassandra's sync period
	}
	return ours, theirs, err
}

func timePings(ctx context.Context, probe *rig.Probe, quiet, length time.Duration) (acknowledged []time.Time, delays []time.Duration, err error) {
	for began := time.Now(); err == nil && time.Since(began) < length; {
		// Long enough for an idle node to go quiet again, and anywhere between two sync markers.
		time.Sleep(quiet + rand.N(100*time.Millisecond))
		var at time.Time
		at, err = probe.Ping(ctx)
		acknowledged, delays = append(acknowledged, at), append(delays, time.Since(at))
	}
	return acknowledged, delays, err
}

// watchIndexFiles returns the times at which any was written, in order.
func watchIndexFiles(ctx context.Context, dir string) []time.Time {
	var times []time.Time
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		paths, _ := filepath.Glob(filepath.Join(dir, "*_cdc.idx"))
		for _, path := range paths {
			if file, err := os.Stat(path); err == nil && !slices.ContainsFunc(times, file.ModTime().Equal) {
				times = append(times, file.ModTime())
			}
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	return times
}
