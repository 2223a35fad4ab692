package schema

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"
)

// ParseValue serializes a value as a user would type it, without CQL quotes. A timestamp with no
// zone is UTC. Collections, tuples, UDTs and vectors are written as JSON.
func ParseValue(t *Type, text string) ([]byte, error) {
	if !t.Scalar() {
		return ParseJSON(t, []byte(text))
	}
	value, err := parseScalar(t.Kind, text)
	if err != nil {
		if number, ok := errors.AsType[*strconv.NumError](err); ok {
			err = number.Err
		}
		return nil, fmt.Errorf("%.100q is not a valid %s: %w", text, t, err)
	}
	return value, nil
}

func parseScalar(kind Kind, text string) ([]byte, error) {
	switch kind {
	case ASCII, Text:
		if !utf8.ValidString(text) || kind == ASCII && utf8.RuneCountInString(text) != len(text) {
			return nil, errors.New("it has characters that the type cannot hold")
		}
		return append([]byte{}, text...), nil
	}
	text = strings.TrimSpace(text)
	var bits int64
	var err error
	switch kind {
	case TinyInt, SmallInt, Int, BigInt, Counter:
		bits, err = strconv.ParseInt(text, 10, 8*kindSizes[kind])
	case Timestamp:
		bits, err = parseTimestamp(text)
	case Date:
		bits, err = parseDate(text)
	case Time:
		bits, err = parseTime(text)
	case Float, Double:
		bits, err = parseFloat(text, 8*kindSizes[kind])
	case Boolean:
		var truth bool
		if truth, err = strconv.ParseBool(strings.ToLower(text)); truth {
			bits = 1
		}
	case VarInt:
		return appendVarInt(nil, text)
	case Decimal:
		return parseDecimal(text)
	case Duration:
		return parseDuration(text)
	case UUID, TimeUUID:
		id, err := uuid.Parse(text)
		if err == nil && kind == TimeUUID && id.Version() != 1 {
			err = errors.New("it is not a version 1 UUID")
		}
		return id[:], err
	case Inet:
		addr, err := netip.ParseAddr(text)
		return addr.Unmap().AsSlice(), err
	default:
		return hex.AppendDecode([]byte{}, []byte(strings.TrimPrefix(strings.ToLower(text), "0x")))
	}
	return binary.BigEndian.AppendUint64(nil, uint64(bits))[8-kindSizes[kind]:], err
}

func parseFloat(text string, bitSize int) (bits int64, err error) {
	f, err := strconv.ParseFloat(text, bitSize)
	if math.IsNaN(f) {
		f = math.Float64frombits(0x7ff8 << 48) // Java's NaN, which is not Go's
	}
	if bitSize == 32 {
		return int64(math.Float32bits(float32(f))), err
	}
	return int64(math.Float64bits(f)), err
}

// appendVarInt appends the shortest two's complement form of a decimal integer.
func appendVarInt(dst []byte, text string) ([]byte, error) {
	n, ok := new(big.Int).SetString(text, 10)
	if !ok {
		return nil, strconv.ErrSyntax
	}
	var mask byte
	if n.Sign() < 0 {
		n, mask = n.Not(n), 0xff
	}
	for _, b := range n.FillBytes(make([]byte, n.BitLen()/8+1)) {
		dst = append(dst, b^mask)
	}
	return dst, nil
}

func parseDecimal(text string) ([]byte, error) {
	mantissa, exponentText, scientific := strings.Cut(strings.ToLower(text), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	if strings.ContainsAny(fraction, "+-") {
		return nil, strconv.ErrSyntax
	}
	scale := int64(len(fraction))
	if scientific {
		exponent, err := strconv.ParseInt(exponentText, 10, 40)
		if err != nil {
			return nil, err
		}
		scale -= exponent
	}
	if scale != int64(int32(scale)) {
		return nil, strconv.ErrRange
	}
	return appendVarInt(binary.BigEndian.AppendUint32(nil, uint32(scale)), whole+fraction)
}
