package commitlog

import "github.com/geotail/geotail/schema/vint"

// These functions read at b[i] and return the index after what they read. A read past the end returns
// an index past len(b), from which every later read fails too, so callers check once for each row.

func readByte(b []byte, i int) (byte, int) {
	if uint(i) < uint(len(b)) {
		return b[i], i + 1
	}
	return 0, len(b) + 1
}

func readBytes(b []byte, i int, n uint64) ([]byte, int) {
	if i > len(b) || n > uint64(len(b)-i) {
		return nil, len(b) + 1
	}
	end := i + int(n)
	return b[i:end:end], end
}

// readValue reads a value of a fixed width, or with a length before it if width is negative.
func readValue(b []byte, i, width int) ([]byte, int) {
	n := uint64(width)
	if width < 0 {
		n, i = vint.Read(b, i)
	}
	return readBytes(b, i, n)
}

const variableWidth = -1
