package cdc

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/cdc/commitlog"
)

func TestTailsByMarkersAndFreesWhateverCursorsDo(t *testing.T) {
	inBothModes(t, func(t *testing.T, b *bench) {
		active, spare := b.segment(1), b.segment(2)
		b.open().expect("a")
		active.rows(1, 2)
		b.expect("a", 1, 2)
		require.Equal(t, b.store.End(), b.cursors["a"].Position())
		require.Zero(t, b.store.Stats().Cursor("a").BacklogBytes)
		b.expectRaw(1, 2)

		active.rows(3).complete()
		spare.rows(4)
		b.segment(3)
		b.expect("a", 3, 4)
		b.expectRaw(2, 3)
		require.Len(t, b.kept(), 1)
		require.EqualValues(t, active.next+spare.next, b.store.Stats().Cursor("slow").BacklogBytes)

		b.open().expect("a")
		b.expect("slow", 1, 2, 3, 4)
		require.Empty(t, b.kept())
		b.expectGaps("a")
		b.expectGaps("slow")
		require.Empty(t, b.store.Stats().Problem)
	}, "slow")
}

func TestHalfWrittenIndexNeitherRewindsNorSkips(t *testing.T) {
	b := newBench(t)
	f := b.segment(1)
	b.open()
	for key, content := range []string{"", "1", "9999999", "20\n", "20\nCOMPL", "\x00\x00"} {
		f.rows(key).index(content)
		b.expect("a", key)
		b.expectRaw(1)
	}
	f.complete()
	b.expect("a")
	b.expectRaw()
	b.expectGaps("a")
}

func TestIndexReadWhileItIsRewrittenNeverOverstates(t *testing.T) {
	b := newBench(t)
	f := b.segment(1)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for range 500 {
			f.index("264092").index("1048040\nCOMPLETED")
		}
	}()
	for {
		select {
		case <-done:
			return
		default:
			require.LessOrEqual(t, readIndex(b.options.RawDir, filepath.Base(f.stem)).offset, int64(1048040))
		}
	}
}

func TestRolloverRace(t *testing.T) {
	b := newBench(t)
	old, next := b.segment(1).rows(1).flush(), b.segment(2).rows(3)
	b.open().expect("a", 1)
	old.rows(2).complete()
	b.expect("a", 2, 3)
	b.expectGaps("a")

	b.segment(3).rows(5)
	b.outwait()
	b.expect("a", 5)
	next.rows(4).complete()
	b.expect("a")
	b.expectGaps("a", CauseLate)
	b.expectRaw(3)
}

func TestSegmentsWithoutCDCData(t *testing.T) {
	inBothModes(t, func(_ *testing.T, b *bench) {
		first, second := b.segment(1).noise(), b.segment(2)
		b.open().expect("a")
		b.close()
		second.noise()
		first.unlink()
		second.unlink()
		b.segment(5).noise()
		b.segment(6).rows(6)
		b.open().outwait()
		b.expect("a", 6)
		b.expectRaw(6)
		b.expectGaps("a")
	})
}

func TestNodeKilledAndReplayed(t *testing.T) {
	inBothModes(t, func(t *testing.T, b *bench) {
		b.completed(1, 1)
		killed, spare := b.segment(2).rows(2).flush().rows(3), b.segment(3)
		killed.put(killed.next+8, []byte("entries that no marker covers"))
		b.open().expect("a", 1, 2, 3)

		// The next run has begun. The killed segment is never COMPLETED, and the first comes back.
		active := b.segment(60_000)
		b.expect("a")
		b.expectRaw(2, 3, 60_000)
		spare.unlink()
		active.rows(4)
		b.segment(1).rows(1).section().index(fmt.Sprint(segmentSize, "\nCOMPLETED"))
		b.expect("a", 4)
		b.expectRaw(60_000)
		require.Empty(t, b.kept())

		killed.index(fmt.Sprint(segmentSize, "\nCOMPLETED"))
		b.open().expect("a")
		b.expectRaw(60_000)
		b.expectGaps("a")
	})
}

func TestReplayRemovesAFlushedSegment(t *testing.T) {
	b := newBench(t)
	killed, spare := b.segment(1).rows(1), b.segment(2)
	b.open().expect("a", 1)
	killed.unlink()
	spare.unlink()
	b.segment(60_000).rows(2)
	b.expect("a", 2)
	b.expectGaps("a")
}

func TestLinksThatAShutdownLeaves(t *testing.T) {
	b := newBench(t)
	b.completed(1, 1)
	b.segment(2)
	b.segment(3)
	b.open().expect("a", 1)
	require.GreaterOrEqual(t, b.cursors["a"].Position().Compare(b.store.End()), 0)
	b.segment(60_000).rows(2)
	b.expect("a", 2)
	b.expectRaw(60_000)
	b.expectGaps("a")
}

func TestForbiddenSegmentLinkedLate(t *testing.T) {
	b := newBench(t)
	b.completed(1, 1)
	spare := b.segment(3)
	b.open().expect("a", 1)
	b.segment(2).rows(2).complete()
	spare.rows(3)
	b.expect("a", 2, 3)
	b.expectGaps("a")
}

func TestReplayLinksASegmentThatWasNeverSeen(t *testing.T) {
	b := newBench(t)
	b.segment(60_000).rows(2)
	b.open().expect("a", 2)
	b.completed(1, 1)
	b.expect("a")
	b.expectGaps("a", CauseLate)
	b.expectRaw(60_000)
}

func TestRunReadsAllWhileTheNodeWrites(t *testing.T) {
	inBothModes(t, func(t *testing.T, b *bench) {
		const rows = 3000
		active, spare := b.segment(1), b.segment(2)
		b.open().run()
		written := make(chan struct{})
		go func() {
			defer close(written)
			random := rand.New(rand.NewPCG(1, 2))
			for key := range rows {
				if active.rows(key); random.IntN(30) == 0 || active.next > segmentSize/2 {
					next := b.segment(spare.id - firstID + 1)
					active.complete()
					active, spare = spare, next
				}
			}
		}()
		cursor := b.cursors["a"]
		var keys []int
		for keys = b.drain(cursor); len(keys) < rows; keys = append(keys, b.drain(cursor)...) {
			require.NoError(t, cursor.Save(cursor.Position(), nil))
			b.expectGaps("a")
			cursor.Wait(t.Context(), patience)
		}
		<-written
		require.Equal(t, span(0, rows-1), keys)
		require.Eventually(t, func() bool { return len(must(listRaw(b.options.RawDir))) == 2 }, patience, activePoll)
	})
}

func TestSeekForkAndState(t *testing.T) {
	b := newBench(t)
	b.segment(1).rows(1, 2).complete()
	b.segment(2).rows(3)
	cursor := b.open().cursors["a"]
	require.Nil(t, cursor.State())

	failure := errors.New("the sink is full")
	require.ErrorIs(t, cursor.Next(t.Context(), func(*commitlog.Change) error { return failure }), failure)
	require.NoError(t, cursor.Next(t.Context(), func(change *commitlog.Change) error {
		require.Equal(t, 1, keyOf(change))
		return nil
	}))
	second, fork := cursor.Position(), cursor.Fork()
	defer fork.Close()
	require.Equal(t, []int{2, 3}, b.drain(cursor))
	require.Equal(t, []int{2, 3}, b.drain(fork))
	cursor.Rewind()
	require.Equal(t, []int{1, 2, 3}, b.drain(cursor))
	cursor.Seek(second)
	require.Equal(t, []int{2, 3}, b.drain(cursor))

	require.NoError(t, cursor.Save(second, []byte("floor")))
	b.turn()
	require.Equal(t, []byte("floor"), b.open().cursors["a"].State())
	b.expect("a", 2, 3)
}

func TestCursorsComeAndGo(t *testing.T) {
	b := newBench(t, "gone/for good")
	b.completed(1, 3)
	b.open().expect("a", 1, 2, 3)
	b.options.Cursors = []string{"a", "new"}
	b.open().expect("new", 1, 2, 3)
	require.Empty(t, b.kept())
	require.Len(t, must(os.ReadDir(b.store.dir.cursors())), 2)

	b.completed(4, 4)
	b.options.Cursors = []string{"a", "newer"}
	b.open().expect("newer", 4)
	b.expectGaps("newer")
}
