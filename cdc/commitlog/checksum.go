package commitlog

import (
	"encoding/binary"
	"hash/crc32"
)

// crcTables[n][b] is what byte b adds to a CRC when n more bytes follow it.
var crcTables = func() (tables [4][256]uint32) {
	tables[0] = *crc32.IEEETable
	for n := 1; n < len(tables); n++ {
		for b, crc := range tables[n-1] {
			tables[n][b] = tables[0][byte(crc)] ^ crc>>8
		}
	}
	return tables
}()

// crcInt extends a CRC by a big-endian integer. On four bytes, hash/crc32 takes several times as long.
func crcInt(crc, n uint32) uint32 {
	crc = ^crc
	return ^(crcTables[3][byte(crc^n>>24)] ^ crcTables[2][byte(crc>>8^n>>16)] ^ crcTables[1][byte(crc>>16^n>>8)] ^ crcTables[0][byte(crc>>24^n)])
}

func crcBytes(crc uint32, b []byte) uint32 { return crc32.Update(crc, crc32.IEEETable, b) }

func crcSegment(crc uint32, segment int64) uint32 {
	return crcInt(crcInt(crc, uint32(segment)), uint32(segment>>32))
}

// entrySize returns the length of the whole entry that starts b, or 0 if its size does not check out.
func entrySize(b []byte) int64 {
	if len(b) < entryHeadSize {
		return 0
	}
	size := binary.BigEndian.Uint32(b)
	if size < minMutationSize || size > unbounded-entryOverhead || crcInt(0, size) != binary.BigEndian.Uint32(b[4:]) {
		return 0
	}
	return int64(size) + entryOverhead
}

// checkEntry returns the entry that starts b, if all of it is there and it checks out.
func checkEntry(b []byte) []byte {
	size := entrySize(b)
	if size == 0 || size > int64(len(b)) ||
		crcBytes(binary.BigEndian.Uint32(b[4:]), b[entryHeadSize:size-4]) != binary.BigEndian.Uint32(b[size-4:]) {
		return nil
	}
	return b[:size]
}

const runSize = 8 << 10

// checkEntries returns one or more entries from the start of b that all check out, or nil.
//
// The CRC of a short entry is nearly all start-up cost, so a run of them is checked in one pass over a
// copy. There each head is replaced by bytes that take a CRC register of zero to where the entry's
// size would have taken a fresh one, and each stored CRC by bytes that take the register back to zero
// if, and only if, it holds that CRC. Once the register is wrong it stays wrong, short of a collision
// as unlikely as any other.
func checkEntries(b []byte, scratch *[runSize]byte) []byte {
	run, end := scratch[:copy(scratch[:], b)], 0
	for {
		size := int(entrySize(b[end:len(run)]))
		if size == 0 || size > len(run)-end {
			break
		}
		binary.BigEndian.PutUint64(run[end:], uint64(^uint32(size-entryOverhead)))
		end += size
		binary.LittleEndian.PutUint32(run[end-4:], ^binary.BigEndian.Uint32(b[end-4:]))
	}
	const zeroRegister = ^uint32(0) // hash/crc32 inverts the register on the way in and out
	if end > 0 && crcBytes(zeroRegister, run[:end]) == zeroRegister {
		return b[:end]
	}
	return checkEntry(b)
}
