package cql

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// Token returns the token that Murmur3Partitioner gives a partition key, serialized as it is in
// the commit log: one column's bytes or, for each of several, a 2-byte length, the bytes and a zero.
//
// It is the first half of MurmurHash3 x64 128, except that Cassandra sign-extends the bytes after
// the last whole block, so no stock implementation will do.
func Token(partitionKey []byte) int64 {
	if len(partitionKey) == 0 {
		return math.MinInt64
	}
	var h1, h2 uint64
	rest := partitionKey
	for ; len(rest) >= 16; rest = rest[16:] {
		h1 ^= scrambleLow(binary.LittleEndian.Uint64(rest))
		h1 = (bits.RotateLeft64(h1, 27)+h2)*5 + 0x52dce729
		h2 ^= scrambleHigh(binary.LittleEndian.Uint64(rest[8:]))
		h2 = (bits.RotateLeft64(h2, 31)+h1)*5 + 0x38495ab5
	}
	var tail [2]uint64
	for i, b := range rest {
		tail[i/8] ^= uint64(int8(b)) << (i % 8 * 8)
	}
	h1 ^= scrambleLow(tail[0]) ^ uint64(len(partitionKey))
	h2 ^= scrambleHigh(tail[1]) ^ uint64(len(partitionKey))
	h1 += h2
	h2 += h1
	token := int64(avalanche(h1) + avalanche(h2))
	if token == math.MinInt64 {
		return math.MaxInt64 // the lowest token marks the start of the ring, and no row has it
	}
	return token
}

const (
	murmurC1 = 0x87c37b91114253d5
	murmurC2 = 0x4cf5ad432745937f
)

func scrambleLow(k uint64) uint64  { return bits.RotateLeft64(k*murmurC1, 31) * murmurC2 }
func scrambleHigh(k uint64) uint64 { return bits.RotateLeft64(k*murmurC2, 33) * murmurC1 }

func avalanche(h uint64) uint64 {
	h = (h ^ h>>33) * 0xff51afd7ed558ccd
	h = (h ^ h>>33) * 0xc4ceb9fe1a85ec53
	return h ^ h>>33
}
