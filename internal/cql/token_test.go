package cql

import (
	"encoding/hex"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The tokens are Cassandra 5.0's answers to SELECT token(...), for keys around the 16-byte block size.
func TestTokenIsCassandras(t *testing.T) {
	for text, want := range map[string]int64{
		"2e87a9":                             -8720466101749936432,
		"6f8ddd78f34cf492":                   -5859888410408516323,
		"32ec3855b970d3ecbf14bdb9216f41":     -7739581213086379119,
		"214378dd9a6dc1eec9007d23d19cb9bc":   -7233902863413214372,
		"d6fcd9996bbe8153f1a782885fd0ee990d": 1865143547802229141,
		"d1ddb64f809a014d20d8db78a69efa02df1fea26c1bacba69f86b7780199a0":   -4526988395205261143,
		"bcf7cf845887c38727e7bf6f7db04a74589bb50a03ee99febd82046d0e1bfd62": -7099246697270056258,
	} {
		key, err := hex.DecodeString(text)
		require.NoError(t, err)
		assert.Equal(t, want, Token(key), text)
		assert.Zero(t, testing.AllocsPerRun(10, func() { Token(key) }))
	}
	assert.Equal(t, int64(math.MinInt64), Token(nil))
}

func BenchmarkToken(b *testing.B) {
	key := make([]byte, 35) // a uuid and an hour's bucket
	for b.Loop() {
		Token(key)
	}
}
