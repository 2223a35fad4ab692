package cql

import "encoding/binary"

// Int serializes a CQL int.
func Int(n int32) []byte { return binary.BigEndian.AppendUint32(nil, uint32(n)) }

// BigInt serializes a CQL bigint or timestamp.
func BigInt(n int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

// Text serializes a CQL text.
func Text(s string) []byte { return append([]byte{}, s...) }

// List serializes a CQL list, which is also what `IN ?` takes.
func List(elements [][]byte) []byte {
	size := 4
	for _, element := range elements {
		size += 4 + len(element)
	}
	list := binary.BigEndian.AppendUint32(make([]byte, 0, size), uint32(len(elements)))
	for _, element := range elements {
		list = append(binary.BigEndian.AppendUint32(list, uint32(len(element))), element...)
	}
	return list
}

// Integer reads a CQL int, bigint or timestamp. Null reads as zero.
func Integer(serialized []byte) int64 {
	switch len(serialized) {
	case 4:
		return int64(int32(binary.BigEndian.Uint32(serialized)))
	case 8:
		return int64(binary.BigEndian.Uint64(serialized))
	}
	return 0
}

// MaxIn is the most values that one `IN ?` is given.
const MaxIn = 500

// Boolean serializes a CQL boolean.
func Boolean(b bool) []byte {
	if b {
		return []byte{1}
	}
	return []byte{0}
}
