// Package schema describes Cassandra tables, CQL types and their values. It does no I/O.
//
// A value is always its serialized CQL bytes, as the commit log and the native protocol carry
// them: nil is null, and an empty non-nil slice is the empty value, which even an int may have.
package schema

import (
	"strconv"
	"strings"
)

// Kind tells CQL types apart, without their parameters.
type Kind uint8

// The kinds of CQL type. varchar is Text.
const (
	ASCII Kind = iota + 1
	BigInt
	Blob
	Boolean
	Counter
	Date
	Decimal
	Double
	Duration
	Empty
	Float
	Inet
	Int
	SmallInt
	Text
	Time
	Timestamp
	TimeUUID
	TinyInt
	UUID
	VarInt
	Custom
	List
	Set
	Map
	Tuple
	UDT
	Vector
)

var kindNames = [...]string{
	ASCII: "ascii", BigInt: "bigint", Blob: "blob", Boolean: "boolean", Counter: "counter", Date: "date",
	Decimal: "decimal", Double: "double", Duration: "duration", Empty: "empty", Float: "float", Inet: "inet",
	Int: "int", SmallInt: "smallint", Text: "text", Time: "time", Timestamp: "timestamp", TimeUUID: "timeuuid",
	TinyInt: "tinyint", UUID: "uuid", VarInt: "varint", Custom: "custom", List: "list", Set: "set", Map: "map",
	Tuple: "tuple", UDT: "user-defined type", Vector: "vector",
}

// kindSizes holds the length of a non-empty value, for the kinds that have only one.
var kindSizes = [len(kindNames)]int{
	Boolean: 1, TinyInt: 1, SmallInt: 2, Int: 4, Float: 4, Date: 4,
	BigInt: 8, Counter: 8, Double: 8, Time: 8, Timestamp: 8, UUID: 16, TimeUUID: 16,
}

func (k Kind) String() string { return kindNames[k] }

// Type is a CQL type. Types are shared between tables and must not be changed.
type Type struct {
	Kind   Kind
	Frozen bool // a collection, tuple or UDT that is stored as one value

	// Elems holds the element of a list, set or vector, the key and value of a map,
	// or the fields of a tuple or UDT.
	Elems     []*Type
	Fields    []string // a UDT's field names, parallel to Elems
	Name      string   // a UDT's name without its keyspace, or the Java class of a custom type
	Dimension int      // a vector's length

	depth int // levels of nesting below this one
}

// MultiCell reports whether a column of this type is stored as one cell per element.
func (t *Type) MultiCell() bool {
	return !t.Frozen && (t.Kind == List || t.Kind == Set || t.Kind == Map || t.Kind == UDT)
}

// Scalar reports whether the type has no elements or fields.
func (t *Type) Scalar() bool { return t.Kind < List }

// Width returns the length of the type's values if Cassandra stores them with no length prefix,
// and otherwise -1. tinyint, smallint, date and time have a prefix although their length is constant.
func (t *Type) Width() int {
	switch t.Kind {
	case Boolean, Int, Float, BigInt, Double, Timestamp, UUID, TimeUUID, Empty:
		return kindSizes[t.Kind]
	case Vector:
		if w := t.Elems[0].Width(); w >= 0 {
			return w * t.Dimension
		}
	case Custom:
		switch t.Name[strings.LastIndexByte(t.Name, '.')+1:] {
		case "DateType":
			return 8
		case "LexicalUUIDType":
			return 16
		case "EmptyType":
			return 0
		}
	}
	return -1
}

// String returns the type in CQL, as system_schema spells it.
func (t *Type) String() string {
	var s string
	switch t.Kind {
	case Custom:
		return "'" + strings.ReplaceAll(t.Name, "'", "''") + "'"
	case Vector:
		return "vector<" + t.Elems[0].String() + ", " + strconv.Itoa(t.Dimension) + ">"
	case UDT:
		s = quoteTypeName(t.Name)
	case List, Set, Map, Tuple:
		elems := make([]string, len(t.Elems))
		for i, e := range t.Elems {
			elems[i] = e.String()
		}
		s = t.Kind.String() + "<" + strings.Join(elems, ", ") + ">"
	default:
		return t.Kind.String()
	}
	if t.Frozen {
		return "frozen<" + s + ">"
	}
	return s
}

// elem returns the type of the i-th item of a value. A map's keys and values alternate.
func (t *Type) elem(i int) *Type { return t.Elems[i%len(t.Elems)] }

func quoteTypeName(name string) string {
	if _, builtIn := kindsByName[name]; builtIn || name == "frozen" {
		return `"` + name + `"`
	}
	return Quote(name)
}

// Quote returns an identifier as it must be written in CQL: in double quotes,
// unless it is plain lower case and not a reserved word.
func Quote(identifier string) string {
	plain := identifier != "" && !strings.Contains(reservedWords, " "+identifier+" ")
	for i, c := range []byte(identifier) {
		plain = plain && (c >= 'a' && c <= 'z' || i > 0 && (c == '_' || isDigit(c)))
	}
	if plain {
		return identifier
	}
	return `"` + strings.ReplaceAll(identifier, `"`, `""`) + `"`
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }

const reservedWords = " add allow alter and apply asc authorize batch begin by columnfamily create default delete" +
	" desc describe drop entries execute false from full grant if in index infinity insert into is keyspace limit" +
	" materialized mbean mbeans modify nan norecursive not null of on or order primary rename replace revoke" +
	" schema select set table to token true truncate unlogged unset update use using view where with "
