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

// crcBytes extends a CRC by b. hash/crc32 is fast on whole blocks of 16 bytes, and slow on the rest.
func crcBytes(crc uint32, b []byte) uint32 {
	for len(b)%16 >= 4 || len(b) >= 4 && len(b) < 64 {
		crc, b = crcInt(crc, binary.BigEndian.Uint32(b)), b[4:]
	}
	return crc32.Update(crc, crc32.IEEETable, b)
}

func crcSegment(crc uint32, segment int64) uint32 {
	return crcInt(crcInt(crc, uint32(segment)), uint32(segment>>32))
}
