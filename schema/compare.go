package schema

import (
	"bytes"
	"cmp"
	"math"
	"math/big"
)

// Compare orders two values as Cassandra orders an ascending clustering column.
// Null comes first, then the empty value. Malformed values compare as bytes.
func Compare(t *Type, a, b []byte) int {
	if len(a) == 0 || len(b) == 0 {
		return cmp.Or(compareBools(a != nil, b != nil), cmp.Compare(len(a), len(b)))
	}
	if size := kindSizes[t.Kind]; size != 0 && (len(a) != size || len(b) != size) {
		return bytes.Compare(a, b)
	}
	switch t.Kind {
	case TinyInt, SmallInt, Int, BigInt, Timestamp, Counter:
		return cmp.Compare(signed(a), signed(b))
	case Boolean:
		return compareBools(a[0] != 0, b[0] != 0)
	case Float, Double:
		x, _ := Float64(t, a)
		y, _ := Float64(t, b)
		if math.IsNaN(x) || math.IsNaN(y) {
			return compareBools(math.IsNaN(x), math.IsNaN(y))
		}
		return cmp.Or(cmp.Compare(x, y), compareBools(!math.Signbit(x), !math.Signbit(y)))
	case VarInt:
		return bigInt(a).Cmp(bigInt(b))
	case Decimal:
		if len(a) > 4 && len(b) > 4 {
			return compareDecimals(a, b)
		}
	case UUID:
		if a[6]>>4 == 1 && b[6]>>4 == 1 {
			return cmp.Or(cmp.Compare(uuidTicks(a), uuidTicks(b)), bytes.Compare(a[8:], b[8:]))
		}
		return cmp.Or(cmp.Compare(a[6]>>4, b[6]>>4), bytes.Compare(a, b))
	case TimeUUID:
		// Unlike uuid, timeuuid breaks ties on signed bytes.
		const signBits = 0x0080808080808080
		return cmp.Or(cmp.Compare(uuidTicks(a), uuidTicks(b)), cmp.Compare(signed(a[8:])^signBits, signed(b[8:])^signBits))
	case List, Set, Map, Tuple, UDT, Vector:
		return compareItems(t, a, b)
	}
	return bytes.Compare(a, b)
}

func compareBools(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

func compareDecimals(a, b []byte) int {
	x, y := bigInt(a[4:]), bigInt(b[4:])
	if x.Sign() != y.Sign() || x.Sign() == 0 {
		return cmp.Compare(x.Sign(), y.Sign())
	}
	shift := signed(a[:4]) - signed(b[:4])
	if shift < 0 {
		return -compareDecimals(b, a)
	}
	if shift > int64(x.BitLen()) { // b is far larger in magnitude, and 10^shift could fill the memory
		return -x.Sign()
	}
	return x.Cmp(y.Mul(y, new(big.Int).Exp(big.NewInt(10), big.NewInt(shift), nil)))
}

func compareItems(t *Type, a, b []byte) int {
	as, bs := itemsOf(t, a), itemsOf(t, b)
	for i := 0; ; i++ {
		x, moreA := as.next()
		y, moreB := bs.next()
		if as.bad || bs.bad {
			return bytes.Compare(a, b)
		}
		if !moreA || !moreB {
			return compareBools(moreA, moreB)
		}
		if order := Compare(t.elem(i), x, y); order != 0 {
			return order
		}
	}
}
