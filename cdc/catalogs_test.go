package cdc

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/cdc/commitlog"
	"github.com/geotail/geotail/schema"
)

func TestFailedRefreshNeverSkips(t *testing.T) {
	b := newBench(t)
	b.segment(1).rows(1, 2)
	b.loadErr = errors.New("no node is up")
	cursor := b.open().cursors["a"]
	for range 3 {
		require.ErrorIs(t, cursor.Next(t.Context(), func(*commitlog.Change) error { return nil }), b.loadErr)
	}
	b.loadErr = nil
	b.expect("a", 1, 2)
	b.expectGaps("a")
}

func TestRefreshInMidEntryRepeatsNothing(t *testing.T) {
	b := newBench(t)
	f := b.segment(1).rows(1)
	b.open().expect("a", 1)
	fresh := newTable(3, "fresh")
	b.tables = append(b.tables, fresh)
	f.section(mutation(update(watched, 2, "v"), update(fresh, 2, "v")))
	b.expect("a", 2)
	require.Equal(t, 2, b.loads)
}

func TestUndecodableEntries(t *testing.T) {
	gone := newTable(3, "gone")
	for name, c := range map[string]struct {
		mutation []byte
		causes   []string
	}{
		"an unknown table":               {mutation(update(gone, 0, "v")), nil},
		"it hides an unwanted one":       {mutation(update(gone, 0, "v"), update(unwatched, 0, "v")), nil},
		"it hides a wanted one":          {mutation(update(gone, 0, "v"), update(watched, 0, "v")), []string{CauseUndecodable}},
		"a wanted one's unknown column":  {mutation(update(watched, 0, "w")), []string{CauseUndecodable}},
		"a wanted one that is malformed": {mutation(update(watched, 0, "v")[:24]), []string{CauseUndecodable}},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			f := b.segment(1)
			for range 50 {
				f.section(c.mutation)
			}
			f.rows(1)
			b.open().expect("a", 1)
			b.expectGaps("a", c.causes...)
			require.Equal(t, 1, b.loads)
		})
	}
}

func TestCatalogFromANodeThatLagged(t *testing.T) {
	b := newBench(t)
	b.tables = []*schema.Table{unwatched}
	f := b.segment(1).rows(1)
	b.open().expect("a")
	b.tables = append(b.tables, watched)
	f.rows(2)
	b.expect("a", 2)
	b.expectGaps("a", CauseUndecodable)
}

func TestDroppedTablesSurviveARestartWithinABound(t *testing.T) {
	b := newBench(t)
	b.segment(1).section(mutation(update(unwatched, 1, "v"), update(watched, 1, "v")))
	first := must(b.open().catalogs.Refresh(t.Context()))
	require.Same(t, first, must(b.catalogs.Refresh(t.Context())))

	b.tables = []*schema.Table{watched}
	must(b.open().catalogs.Refresh(t.Context()))
	b.open().expect("a", 1)
	b.expectGaps("a")

	for id := range maxDroppedTables {
		b.tables = append(b.tables, newTable(100+id, "brief"))
	}
	must(b.catalogs.Refresh(t.Context()))
	b.tables = b.tables[:1]
	must(b.catalogs.Refresh(t.Context()))
	catalog := b.open().catalogs.Current()
	require.Len(t, catalog.Tables(), 1+maxDroppedTables)
	require.Nil(t, catalog.ByID(unwatched.ID))

	require.NoError(t, os.Truncate(b.catalogs.path, 100))
	require.Empty(t, b.open().catalogs.Current().Tables())
}

func TestRefreshIsSharedButNeverStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var loads atomic.Int32
		answer := make(chan struct{})
		catalogs := must(OpenCatalogs(t.TempDir(), func(context.Context) (*schema.Catalog, error) {
			n := loads.Add(1)
			<-answer
			return schema.NewCatalog(newTable(int(n), "t")), nil
		}))
		var callers sync.WaitGroup
		callers.Go(func() { must(catalogs.Refresh(t.Context())) })
		synctest.Wait()
		for range 5 {
			callers.Go(func() { assert.Len(t, must(catalogs.Refresh(t.Context())).Tables(), 2) })
		}
		synctest.Wait()
		close(answer)
		callers.Wait()
		require.EqualValues(t, 2, loads.Load())
	})
}
