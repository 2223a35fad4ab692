package vint

import (
	"bytes"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestKnownForms(t *testing.T) {
	for value, want := range map[uint64][]byte{127: {0x7f}, 128: {0x80, 0x80}, 16384: {0xc0, 0x40, 0}, math.MaxUint64: bytes.Repeat([]byte{0xff}, 9)} {
		assert.Equal(t, want, Append(nil, value))
	}
}

func TestEveryLength(t *testing.T) {
	for bit := range 64 {
		for _, want := range []uint64{1 << bit, 1<<bit - 1} {
			b := Append([]byte{0xff}, want)
			got, next := Read(append(b, 0xff), 1)
			assert.Equal(t, want, got)
			assert.Len(t, b, next)
			_, next = Read(b[:len(b)-1], 1)
			assert.Greater(t, next, len(b)-1, "cut short")
		}
	}
}
