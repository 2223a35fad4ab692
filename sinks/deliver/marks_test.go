package deliver

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A mark that is too low would send a second version down the fast path.
func TestMarksNeverErrDownward(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	m, highest := newMarks(noMarks), map[uint64]int64{}
	for now := range int64(50_000) {
		entity, value := random.Uint64N(2*maxAhead), now+random.Int64N(20_000)-10_000
		before, seen := highest[entity]
		if m.raise(entity, value, now) {
			require.True(t, !seen || before < value, "entity %d had reached %d, and %d passed for new", entity, before, value)
		}
		if !seen || before < value {
			highest[entity] = value
		}
		if random.IntN(10_000) == 0 {
			m = newMarks(m.save(now))
		}
	}
}

func TestOneFastClockRaisesNoOtherMark(t *testing.T) {
	const now = 1000
	m := newMarks(noMarks)
	require.True(t, m.raise(1, now-10, now))
	require.True(t, m.raise(2, now+500, now))

	m = newMarks(m.save(now))
	assert.True(t, m.below(1, now-9))
	assert.False(t, m.below(3, now-10), "a restart forgets which entity reached the floor")
	assert.False(t, m.below(2, now+500))
}
