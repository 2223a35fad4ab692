// Package vint reads and writes Cassandra's variable-length integers. The leading one bits of the
// first byte count the bytes that follow; the remaining bits and those bytes are big-endian.
package vint

import "math/bits"

// Read returns the unsigned vint at b[i] and the index after it, which is past len(b) if b ends too soon.
// It is small enough to inline.
func Read(b []byte, i int) (value uint64, next int) {
	for more := uint64(0x80); uint(i) < uint(len(b)); more = more << 8 >> 1 {
		value = value<<8 | uint64(b[i])
		if i++; value&more == 0 {
			return value, i
		}
		value ^= more
	}
	return 0, len(b) + 1
}

// Append appends value as an unsigned vint.
func Append(dst []byte, value uint64) []byte {
	extra := min(8, (bits.Len64(value|1)-1)/7)
	dst = append(dst, ^byte(0xff>>extra)|byte(value>>(8*extra)))
	for i := extra - 1; i >= 0; i-- {
		dst = append(dst, byte(value>>(8*i)))
	}
	return dst
}
