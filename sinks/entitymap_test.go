package sinks

import (
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEntityMapAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var got EntityMap[int]
	want := map[uint64]int{}
	for i := range 50_000 {
		key := random.Uint64N(uint64(i/10+1)) << (random.IntN(3) * 24) // zero, runs, and keys with equal low bits
		value, found := got.Get(key)
		if before, has := want[key]; found != has || value != before {
			t.Fatalf("key %d is %d (%t), not %d (%t)", key, value, found, before, has)
		}
		got.Set(key, i)
		want[key] = i
	}
	require.Equal(t, want, maps.Collect(got.All()))
	require.Equal(t, len(want), got.Len())
}
