package schema

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"

	"github.com/geotail/geotail/schema/vint"
)

// Millis returns the Unix time in milliseconds of a timestamp or a timeuuid.
// It reports false for other types, and for a null or empty value.
func Millis(t *Type, value []byte) (int64, bool) {
	const ticksPerMilli, gregorianToUnixMillis = 10_000, 12_219_292_800_000
	switch {
	case t.Kind == Timestamp && len(value) == 8:
		return signed(value), true
	case t.Kind == TimeUUID && len(value) == 16:
		return int64(uuidTicks(value)/ticksPerMilli) - gregorianToUnixMillis, true
	}
	return 0, false
}

// Float64 returns the number in a double, a float or a decimal.
// It reports false for other types, and for a null or empty value.
func Float64(t *Type, value []byte) (float64, bool) {
	switch {
	case t.Kind == Double && len(value) == 8:
		return math.Float64frombits(binary.BigEndian.Uint64(value)), true
	case t.Kind == Float && len(value) == 4:
		return float64(math.Float32frombits(binary.BigEndian.Uint32(value))), true
	case t.Kind == Decimal && len(value) > 4:
		var buf [32]byte
		f, err := strconv.ParseFloat(string(appendDecimal(buf[:0], value)), 64)
		return f, err == nil
	}
	return 0, false
}

// uuidTicks returns the time field of a version 1 UUID.
func uuidTicks(id []byte) uint64 {
	return uint64(binary.BigEndian.Uint16(id[6:])&0x0fff)<<48 | uint64(binary.BigEndian.Uint16(id[4:]))<<32 | uint64(binary.BigEndian.Uint32(id))
}

// signed reads a two's complement integer of one to eight bytes.
func signed(value []byte) int64 {
	n := int64(int8(value[0]))
	for _, b := range value[1:] {
		n = n<<8 | int64(b)
	}
	return n
}

func bigInt(value []byte) *big.Int {
	n := new(big.Int).SetBytes(value)
	if value[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(value))))
	}
	return n
}

// ErrMalformedKey means that bytes are not a partition key of the expected number of columns.
var ErrMalformedKey = errors.New("malformed composite partition key")

// SplitPartitionKey appends the values of a serialized partition key of n columns to dst. They point into key.
func SplitPartitionKey(dst [][]byte, key []byte, n int) ([][]byte, error) {
	if n == 1 {
		return append(dst, key), nil
	}
	for range n {
		if len(key) < 3 {
			return dst, ErrMalformedKey
		}
		end := 2 + int(binary.BigEndian.Uint16(key))
		if end >= len(key) {
			return dst, ErrMalformedKey
		}
		dst, key = append(dst, key[2:end:end]), key[end+1:]
	}
	if len(key) != 0 {
		return dst, ErrMalformedKey
	}
	return dst, nil
}

// AppendPartitionKey joins the values of a partition key into the bytes that Cassandra stores and hashes.
func AppendPartitionKey(dst []byte, values [][]byte) []byte {
	if len(values) == 1 {
		return append(dst, values[0]...)
	}
	for _, v := range values {
		dst = append(append(binary.BigEndian.AppendUint16(dst, uint16(len(v))), v...), 0)
	}
	return dst
}

// Join serializes a collection, tuple, UDT or vector from its items, in the order given.
// A map's keys and values alternate.
func Join(t *Type, items [][]byte) []byte {
	value := []byte{}
	if t.Kind == List || t.Kind == Set || t.Kind == Map {
		value = binary.BigEndian.AppendUint32(value, uint32(len(items)/len(t.Elems)))
	}
	for _, item := range items {
		switch {
		case t.Kind == Vector && t.Width() >= 0:
		case t.Kind == Vector:
			value = vint.Append(value, uint64(len(item)))
		case item == nil:
			value = binary.BigEndian.AppendUint32(value, math.MaxUint32)
		default:
			value = binary.BigEndian.AppendUint32(value, uint32(len(item)))
		}
		value = append(value, item...)
	}
	return value
}

// items walks a value that Join could have made. Fields missing from the end of a tuple or UDT read as null.
type items struct {
	t    *Type
	rest []byte
	left int
	bad  bool
}

func itemsOf(t *Type, value []byte) items {
	it := items{t: t, rest: value}
	switch {
	case t.Kind == Tuple || t.Kind == UDT:
		it.left = len(t.Elems)
	case t.Kind == Vector:
		it.left = t.Dimension
	case len(value) < 4:
		it.bad = true
	default:
		it.left, it.rest = int(signed(value[:4]))*len(t.Elems), value[4:]
	}
	return it
}

func (it *items) next() (item []byte, ok bool) {
	if it.left <= 0 || it.bad {
		return nil, false
	}
	it.left--
	size, prefix := int64(-1), 0
	switch kind := it.t.Kind; {
	case kind == Vector:
		if size = int64(it.t.Elems[0].Width()); size < 0 {
			var length uint64
			length, prefix = vint.Read(it.rest, 0)
			size = int64(length)
		}
		if it.bad = size < 0 || prefix > len(it.rest) || size == 0 && prefix == 0; it.bad {
			return nil, false
		}
	case len(it.rest) >= 4:
		size, prefix = signed(it.rest[:4]), 4
	default:
		it.bad = len(it.rest) > 0 || kind != Tuple && kind != UDT
	}
	it.rest = it.rest[prefix:]
	if it.bad = it.bad || size > int64(len(it.rest)); it.bad || size < 0 {
		return nil, !it.bad
	}
	item, it.rest = it.rest[:size], it.rest[size:]
	return item, true
}

func (it *items) err() error {
	if it.bad || it.left < 0 || len(it.rest) > 0 {
		return fmt.Errorf("malformed %s value", it.t)
	}
	return nil
}

// HasUnknownField reports whether a UDT anywhere in value has more fields than t gives it,
// which means that ALTER TYPE has run since t was read.
func HasUnknownField(t *Type, value []byte) bool {
	if t.Scalar() || len(value) == 0 {
		return false
	}
	it := itemsOf(t, value)
	for i := 0; ; i++ {
		item, ok := it.next()
		if !ok {
			return t.Kind == UDT && !it.bad && len(it.rest) > 0
		}
		if HasUnknownField(t.elem(i), item) {
			return true
		}
	}
}
