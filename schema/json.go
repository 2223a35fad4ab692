package schema

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"strings"
	"unicode/utf8"
)

// AppendJSON appends a value as SELECT JSON spells it. As there, NaN and the infinities become null,
// and the empty value is "" for every type but blob. On an error dst is returned as it was.
func AppendJSON(dst []byte, t *Type, value []byte) ([]byte, error) {
	switch size := kindSizes[t.Kind]; {
	case value == nil:
		return append(dst, "null"...), nil
	case t.Kind == Blob || t.Kind == Custom:
		return append(hex.AppendEncode(append(dst, `"0x`...), value), '"'), nil
	case len(value) == 0:
		return append(dst, `""`...), nil
	case size != 0 && len(value) != size, t.Kind == Empty,
		t.Kind == Decimal && len(value) <= 4,
		t.Kind == Inet && len(value) != 4 && len(value) != 16:
		return dst, fmt.Errorf("malformed %s value of %d bytes", t, len(value))
	}
	switch t.Kind {
	case ASCII, Text:
		return AppendJSONString(dst, value), nil
	case TinyInt, SmallInt, Int, BigInt, Counter, VarInt:
		return appendInteger(dst, value), nil
	case Boolean:
		return strconv.AppendBool(dst, value[0] != 0), nil
	case Float, Double:
		f, _ := Float64(t, value)
		return appendFloat(dst, f, 8*len(value)), nil
	case Decimal:
		return appendDecimal(dst, value), nil
	case UUID, TimeUUID:
		return append(appendUUID(append(dst, '"'), value), '"'), nil
	case Inet:
		return append(appendInet(append(dst, '"'), value), '"'), nil
	case Timestamp:
		return append(appendTimestamp(append(dst, '"'), signed(value)), '"'), nil
	case Date:
		return append(appendDate(append(dst, '"'), int64(binary.BigEndian.Uint32(value))-epochDate), '"'), nil
	case Time:
		return append(appendTime(append(dst, '"'), signed(value)), '"'), nil
	case Duration:
		out, err := appendDuration(append(dst, '"'), value)
		if err != nil {
			return dst, err
		}
		return append(out, '"'), nil
	}
	out, err := appendItems(dst, t, value)
	if err != nil {
		return dst, err
	}
	return out, nil
}

func appendItems(dst []byte, t *Type, value []byte) (_ []byte, err error) {
	brackets := "[]"
	if t.Kind == Map || t.Kind == UDT {
		brackets = "{}"
	}
	dst = append(dst, brackets[0])
	it := itemsOf(t, value)
	for i := 0; ; i++ {
		item, ok := it.next()
		if !ok {
			return append(dst, brackets[1]), it.err()
		}
		if t.Kind == Map && i%2 == 1 {
			dst = append(dst, ": "...)
		} else if i > 0 {
			dst = append(dst, ", "...)
		}
		if t.Kind == UDT {
			dst = append(AppendJSONString(dst, []byte(jsonFieldName(t.Fields[i]))), ": "...)
		}
		start := len(dst)
		if dst, err = AppendJSON(dst, t.elem(i), item); err != nil {
			return nil, err
		}
		if t.Kind == Map && i%2 == 0 && dst[start] != '"' { // a key must be a string
			end := len(dst)
			dst = AppendJSONString(dst, dst[start:end])
			dst = append(dst[:start], dst[end:]...)
		}
	}
}

// jsonFieldName keeps the CQL quotes around a name with capitals, as SELECT JSON does.
func jsonFieldName(name string) string {
	if name != strings.ToLower(name) {
		return `"` + name + `"`
	}
	return name
}

// AppendJSONString appends text as a JSON string. Bytes that are not UTF-8 become U+FFFD.
func AppendJSONString(dst, text []byte) []byte {
	const hexDigits = "0123456789ABCDEF"
	if !utf8.Valid(text) {
		text = bytes.ToValidUTF8(text, []byte("\uFFFD"))
	}
	dst = append(dst, '"')
	start := 0
	for i, c := range text {
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		dst, start = append(append(dst, text[start:i]...), '\\'), i+1
		if short := strings.IndexByte("\"\\\b\t\n\f\r", c); short >= 0 {
			dst = append(dst, `"\btnfr`[short])
		} else {
			dst = append(dst, 'u', '0', '0', hexDigits[c>>4], hexDigits[c&15])
		}
	}
	return append(append(dst, text[start:]...), '"')
}

func appendInteger(dst, value []byte) []byte {
	if len(value) <= 8 {
		return strconv.AppendInt(dst, signed(value), 10)
	}
	return bigInt(value).Append(dst, 10)
}

// appendFloat spells a number as Java's Double.toString does.
func appendFloat(dst []byte, f float64, bitSize int) []byte {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return append(dst, "null"...)
	}
	start := len(dst)
	if abs := math.Abs(f); abs == 0 || abs >= 1e-3 && abs < 1e7 {
		return withFraction(strconv.AppendFloat(dst, f, 'f', -1, bitSize), start)
	}
	var buf [32]byte
	mantissa, exponent, _ := bytes.Cut(strconv.AppendFloat(buf[:0], f, 'e', -1, bitSize), []byte("e"))
	dst = append(withFraction(append(dst, mantissa...), start), 'E')
	if exponent[0] == '-' {
		dst = append(dst, '-')
	}
	return append(dst, bytes.TrimPrefix(exponent[1:], []byte("0"))...)
}

func withFraction(dst []byte, start int) []byte {
	if bytes.IndexByte(dst[start:], '.') < 0 {
		return append(dst, ".0"...)
	}
	return dst
}

// appendDecimal spells a decimal as Java's BigDecimal.toString does, which keeps its scale.
func appendDecimal(dst, value []byte) []byte {
	scale, start := signed(value[:4]), len(dst)
	dst = appendInteger(dst, value[4:])
	if dst[start] == '-' {
		start++
	}
	digits := int64(len(dst) - start)
	exponent := digits - 1 - scale
	switch {
	case scale == 0:
		return dst
	case scale > 0 && digits > scale:
		return insert(dst, len(dst)-int(scale), ".")
	case scale > 0 && exponent >= -6:
		return insert(dst, start, "0.00000"[:2+scale-digits])
	case digits > 1:
		dst = insert(dst, start+1, ".")
	}
	if dst = append(dst, 'E'); exponent > 0 {
		dst = append(dst, '+')
	}
	return strconv.AppendInt(dst, exponent, 10)
}

func insert(dst []byte, at int, text string) []byte {
	dst = append(dst, text...)
	copy(dst[at+len(text):], dst[at:])
	copy(dst[at:], text)
	return dst
}

func appendUUID(dst, id []byte) []byte {
	dst = append(hex.AppendEncode(dst, id[:4]), '-')
	for i := 4; i < 10; i += 2 {
		dst = append(hex.AppendEncode(dst, id[i:i+2]), '-')
	}
	return hex.AppendEncode(dst, id[10:])
}

// appendInet spells an address as Java does, with no "::".
func appendInet(dst, value []byte) []byte {
	if addr, _ := netip.AddrFromSlice(value); addr.Unmap().Is4() {
		return addr.Unmap().AppendTo(dst)
	}
	for i := 0; i < 16; i += 2 {
		dst = append(strconv.AppendUint(dst, uint64(binary.BigEndian.Uint16(value[i:])), 16), ':')
	}
	return dst[:len(dst)-1]
}
