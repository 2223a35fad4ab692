// Package vint reads and writes Cassandra's variable-length integers. The leading one bits of the
// first byte count the bytes that follow; the remaining bits and those bytes are big-endian.
package vint

import "math/bits"

// Read returns the unsigned vint at the start of b and its length, which is 0 if b ends too soon.
func Read(b []byte) (value uint64, length int) {
	if len(b) == 0 {
		return 0, 0
	}
	extra := bits.LeadingZeros8(^b[0])
	if extra >= len(b) {
		return 0, 0
	}
	value = uint64(b[0] & (0xff >> extra))
	for _, c := range b[1 : extra+1] {
		value = value<<8 | uint64(c)
	}
	return value, extra + 1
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
