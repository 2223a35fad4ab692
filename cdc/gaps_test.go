package cdc

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDamagedSegments(t *testing.T) {
	const entry, secondSection = 49, 20 + 8 + 2*49
	for name, c := range map[string]struct {
		damage        func(*logFile)
		keys          []int
		cause, detail string
	}{
		"a byte flipped":      {func(f *logFile) { f.put(28+entry+20, []byte{0xff}) }, []int{1, 3, 4}, CauseDamaged, fmt.Sprint("offset ", 28+entry)},
		"the header zeroed":   {func(f *logFile) { f.put(0, make([]byte, 20)) }, []int{1, 2, 3, 4}, CauseDamaged, "offset 0"},
		"a marker zeroed":     {func(f *logFile) { f.put(secondSection, make([]byte, 8)) }, []int{1, 2, 3, 4}, CauseDamaged, fmt.Sprint("offset ", secondSection)},
		"the tail cut":        {func(f *logFile) { must(0, f.file.Truncate(secondSection+20)) }, []int{1, 2, 4}, CauseDamaged, "cut short"},
		"cut between markers": {func(f *logFile) { must(0, f.file.Truncate(secondSection)) }, []int{1, 2, 4}, CauseCutShort, fmt.Sprint("offset ", secondSection)},
		"emptied":             {func(f *logFile) { must(0, f.file.Truncate(0)) }, []int{4}, CauseCutShort, "offset 0"},
		"encrypted":           {func(f *logFile) { f.header(7, `{"encCipher":"AES"}`) }, []int{4}, CauseUnsupported, "encryption"},
		"an unknown version":  {func(f *logFile) { f.header(12, "{}") }, []int{4}, CauseUnsupported, "file version 12"},
	} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, b *bench) {
				f := b.segment(1).rows(1, 2).rows(3).complete()
				c.damage(f)
				b.segment(2).rows(4)
				fork := b.open().cursors["a"].Fork()
				defer fork.Close()
				require.Equal(t, c.keys, b.drain(fork))
				b.expect("a", c.keys...)
				b.expectRaw(2)

				gap := b.open().expectGaps("a", c.cause)[0]
				require.Contains(t, gap.Detail, filepath.Base(f.stem))
				require.Contains(t, gap.Detail, c.detail)
				aside := b.store.Stats().SetAside
				require.Len(t, aside, 1)
				require.Equal(t, must(f.file.Stat()).Size(), must(os.Stat(aside[0])).Size())
			})
		})
	}
}

func TestLiveEncryptedLogIsNamedAndBounded(t *testing.T) {
	b := newBench(t)
	const segments = 3 * maxGaps
	for n := range int64(segments) {
		b.segment(n+1).header(7, `{"encCipher":"AES"}`)
	}
	b.open().outwait()
	b.expect("a")
	b.expectRaw(segments-1, segments)
	stats := b.store.Stats()
	require.Contains(t, stats.Problem, "encryption")
	require.Len(t, stats.Cursor("a").Gaps, maxGaps)
	require.Len(t, must(os.ReadDir(b.store.dir.setAside())), maxSetAside)
}

func TestDeletedFromRawWhileDown(t *testing.T) {
	inBothModes(t, func(_ *testing.T, b *bench) {
		active, spare := b.segment(1).rows(1), b.segment(2)
		b.open().expect("a", 1)
		b.close()
		spare.noise()
		active.unlink()
		spare.unlink()
		b.completed(9, 9)
		b.open().outwait()
		b.expect("a", 9)
		b.expectGaps("a", CauseVanished)
	})
}

func TestDeletedFromRawWithNothingMissed(t *testing.T) {
	inBothModes(t, func(_ *testing.T, b *bench) {
		active, spare := b.segment(1).rows(1), b.segment(2)
		b.open().expect("a", 1)
		active.rows(2).complete().unlink()
		spare.rows(3)
		b.outwait()
		b.expect("a", 2, 3)
		b.expectGaps("a")
	})
}

func TestDeletedInMidScan(t *testing.T) {
	b := newBench(t)
	b.open()
	require.NoError(t, os.Remove(b.segment(1).rows(1).complete().stem+".log"))
	b.completed(2, 2)
	b.expect("a", 2)
	b.expectRaw()
	b.open().expectGaps("a", CauseVanished)
}

func TestSegmentReadInPlaceDeletedBeforeAnyCursorCame(t *testing.T) {
	b := newBench(t).onOtherVolume()
	active := b.segment(1).rows(1).flush()
	b.open().turn()
	b.close()
	active.unlink()
	b.completed(5, 5)
	b.open().expect("a", 5)
	b.expectGaps("a", CauseVanished)
}

func TestKeptSegmentRemoved(t *testing.T) {
	for missing := range 3 {
		for _, restart := range []bool{false, true} {
			b := newBench(t)
			b.completed(0, 2)
			b.segment(3).rows(3)
			b.open().turn()
			require.NoError(t, os.Remove(b.kept()[missing]))
			if restart {
				b.open()
			}
			b.expect("a", append(span(0, missing-1), span(missing+1, 3)...)...)
			b.expectGaps("a", CauseVanished)
		}
	}
}

func TestPowerCutTookWhatWasRead(t *testing.T) {
	for _, survivors := range [][]int{nil, {1}} {
		b := newBench(t)
		f := b.segment(1)
		if survivors != nil {
			f.rows(survivors...)
		}
		lostFrom := f.next
		f.rows(2)
		b.open().expect("a", append(survivors, 2)...)
		b.close()
		f.put(lostFrom, make([]byte, f.next-lostFrom))
		b.segment(60_000).rows(3)
		b.open().expect("a", 3)
		b.expectGaps("a", CauseCutShort)
	}
}

func TestDamagedCursorReplays(t *testing.T) {
	b := newBench(t, "slow")
	b.completed(1, 2)
	b.open().expect("a", 1, 2)
	require.NoError(t, b.cursors["a"].Save(b.cursors["a"].Position(), []byte("state")))
	path := b.store.dir.cursorFile("a")
	intact := must(os.ReadFile(path))
	for i := 0; i < len(intact); i += 5 {
		flipped := append([]byte{}, intact...)
		flipped[i] ^= 1
		for _, content := range [][]byte{intact[:i], flipped} {
			b.close()
			require.NoError(t, os.WriteFile(path, content, 0o600))
			cursor := b.open().cursors["a"]
			require.Nil(t, cursor.State())
			require.Equal(t, []int{1, 2}, b.drain(cursor))
			b.expectGaps("a", CauseCursor)
		}
	}
}

func TestGapsLastUntilClosed(t *testing.T) {
	b := newBench(t).open()
	require.NoError(t, b.cursors["a"].OpenGap("first", ""))
	require.NoError(t, b.cursors["a"].OpenGap("second", ""))
	gaps := b.open().expectGaps("a", "first", "second")
	require.NoError(t, b.cursors["a"].CloseGap(gaps[1].ID))
	require.NoError(t, b.open().cursors["a"].OpenGap("third", ""))
	require.NoError(t, b.cursors["a"].CloseGap(gaps[1].ID))
	b.open().expectGaps("a", "first", "third")
}

func TestStateOfAnotherLog(t *testing.T) {
	b := newBench(t)
	b.completed(90_000, 90_001)
	b.open().expect("a", 90_000, 90_001)
	b.segment(1).rows(1).flush()
	b.segment(2)
	b.expect("a")
	require.Contains(t, b.store.Stats().Problem, "another log")
	b.open().expect("a", 1)
	b.expectGaps("a", CauseOtherLog)
	require.Empty(t, b.store.Stats().Problem)
}
