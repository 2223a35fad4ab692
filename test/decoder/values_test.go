//go:build servers

package decoder_test

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/geotail/geotail/schema"
)

// generator makes random CQL for one keyspace.
type generator struct {
	*rand.Rand
	keyspace string
	vectors  bool
	longTTLs bool // the log is version 8, so expiry may pass 2038
	exec     func(statement string)
	catalog  func() *schema.Catalog

	tables     []*schema.Table
	growable   []string // user-defined types that no key uses
	names      int
	pools      map[string][]string // the few values of each key column, so that writes meet
	timestamps []int64
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g *generator) name(prefix string) string {
	g.names++
	return fmt.Sprint(prefix, g.names)
}

func times(n int, item func(i int) string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = item(i)
	}
	return strings.Join(items, ", ")
}

var orderedScalars = strings.Fields("ascii bigint blob boolean date decimal double float inet int smallint text time timestamp timeuuid tinyint uuid varint")

// cqlType returns a single-cell type. An ordered one can be a key or a set's member.
func (g *generator) cqlType(depth int, ordered bool) string {
	switch {
	case depth > 0 && g.vectors && g.oneIn(8):
		return fmt.Sprintf("vector<%s, %d>", g.cqlType(depth-1, true), 1+g.IntN(3))
	case depth > 0 && g.oneIn(8):
		return "frozen<tuple<" + times(1+g.IntN(3), func(int) string { return g.cqlType(depth-1, ordered) }) + ">>"
	case depth > 0 && g.oneIn(3):
		return "frozen<" + g.multiCellType(depth, ordered) + ">"
	case !ordered && g.oneIn(len(orderedScalars)):
		return "duration"
	}
	return pick(g, orderedScalars...)
}

func (g *generator) multiCellType(depth int, ordered bool) string {
	switch g.IntN(4) {
	case 0:
		return "list<" + g.cqlType(depth-1, ordered) + ">"
	case 1:
		return "set<" + g.cqlType(depth-1, true) + ">"
	case 2:
		return "map<" + g.cqlType(depth-1, true) + ", " + g.cqlType(depth-1, ordered) + ">"
	}
	name := schema.Quote(g.name(pick(g, "udt", "Udt ")))
	fields := times(1+g.IntN(3), func(int) string { return schema.Quote(g.name(pick(g, "f", "F"))) + " " + g.cqlType(depth-1, ordered) })
	g.exec(fmt.Sprintf("CREATE TYPE %s.%s (%s)", g.keyspace, name, fields))
	if !ordered {
		g.growable = append(g.growable, name)
	}
	return name
}

var scalarLiterals = map[schema.Kind][]string{
	schema.ASCII:     {"'a'", "'it''s'", `'back\slash "quoted"'`, "'tab\tand\nline\x01\x1f\x7f'"},
	schema.Text:      {"'Zürich'", "'東京 🚌'", "'</script>\u2028'", "'" + strings.Repeat("long ", 30) + "'"},
	schema.Blob:      {"0x00", "0xff", "0xcafe00"},
	schema.Boolean:   {"true", "false"},
	schema.TinyInt:   {"-128", "127", "0", "-1"},
	schema.SmallInt:  {"-32768", "32767", "0", "256"},
	schema.Int:       {"-2147483648", "2147483647", "0", "-1"},
	schema.BigInt:    {"-9223372036854775808", "9223372036854775807", "0"},
	schema.VarInt:    {"0", "-1", "128", "-129", "9223372036854775808", "-123456789012345678901234567890"},
	schema.Decimal:   {"0", "1.50", "-0.000001", "0.0000001", "12E+5", "-1.5E-300", "123456789012345678901234567890.123"},
	schema.Float:     {"0.0", "-0.0", "1.0E7", "0.001", "1.5E-5", "3.4028235E38"},
	schema.Double:    {"0.0", "-0.0", "9999999.5", "1.0E7", "0.001", "9.99E-4", "1.7976931348623157E308", "-1.0E-100"},
	schema.Inet:      {"'127.0.0.1'", "'255.0.0.0'", "'::1'", "'2001:db8::ff00:42:8329'"},
	schema.Date:      {"'1970-01-01'", "'1969-12-31'", "'2024-02-29'", "'0001-01-01'", "0", "4294967295"},
	schema.Time:      {"'00:00:00'", "'23:59:59.999999999'", "'08:12:54.001'"},
	schema.Timestamp: {"0", "-1", "'2024-05-01T13:00:00.120Z'", "1714568400000000", "'1600-02-29'"},
	schema.Duration:  {"1y2mo3d4h5m6s7ms8us9ns", "-90m", "3w", "0s", "2147483647mo"},
	schema.UUID:      {"00000000-0000-0000-0000-000000000000", "ffffffff-0000-1000-8000-000000000000", "00000000-0001-1000-7f00-000000000000"},
	schema.TimeUUID:  {"ffffffff-0000-1000-8000-000000000000", "ffffffff-0000-1000-7f80-000000000000", "ffffffff-0000-1000-7f7f-000000000000"},
}

func (g *generator) literal(t *schema.Type) string {
	elem := func(int) string { return g.literal(t.Elems[0]) }
	field := func(i int) string {
		if g.oneIn(5) {
			return "null"
		}
		return g.literal(t.Elems[i])
	}
	switch t.Kind {
	case schema.List:
		return "[" + times(g.IntN(4), elem) + "]"
	case schema.Set:
		return "{" + times(g.IntN(4), elem) + "}"
	case schema.Map:
		return "{" + times(g.IntN(4), func(int) string { return elem(0) + ": " + g.literal(t.Elems[1]) }) + "}"
	case schema.Vector:
		return "[" + times(t.Dimension, elem) + "]"
	case schema.Tuple:
		return "(" + times(len(t.Elems), field) + ")"
	case schema.UDT:
		return "{" + times(len(t.Elems), func(i int) string { return schema.Quote(t.Fields[i]) + ": " + field(i) }) + "}"
	}
	if g.oneIn(2) {
		switch t.Kind {
		case schema.TinyInt, schema.SmallInt, schema.Int, schema.BigInt, schema.VarInt:
			return fmt.Sprint(g.IntN(256) - 128)
		case schema.Float, schema.Double, schema.Decimal:
			return fmt.Sprintf("%d.%d7", g.IntN(360)-180, g.IntN(100))
		case schema.Timestamp, schema.Date, schema.Time:
			return fmt.Sprint(1<<31 + g.IntN(1e6))
		case schema.UUID, schema.TimeUUID:
			version := 1
			if t.Kind == schema.UUID {
				version = pick(g, 1, 4)
			}
			return fmt.Sprintf("%08x-%04x-%d%03x-%04x-%012x", g.Uint32(), g.IntN(1<<16), version, g.IntN(1<<12), g.IntN(1<<16), g.Int64N(1<<48))
		}
	}
	return pick(g, scalarLiterals[t.Kind]...)
}

// emptyLiteral returns the zero-length value of a type, if SELECT JSON can print it.
func emptyLiteral(t *schema.Type) (string, bool) {
	switch t.Kind {
	case schema.Blob:
		return "0x", true
	case schema.Text, schema.ASCII:
		return "''", true
	case schema.Int, schema.BigInt, schema.Double, schema.Float, schema.Timestamp, schema.UUID, schema.VarInt, schema.Decimal, schema.Inet:
		return "blobAs" + t.String() + "(0x)", true
	}
	return "", false
}

// cellLiteral adds the values that only a whole column can have.
func (g *generator) cellLiteral(t *schema.Type) string {
	if g.oneIn(10) {
		return "null"
	}
	if empty, ok := emptyLiteral(t); ok && g.oneIn(10) {
		return empty
	}
	if (t.Kind == schema.Double || t.Kind == schema.Float) && g.oneIn(10) {
		return pick(g, "NaN", "Infinity", "-Infinity")
	}
	return g.literal(t)
}

func (g *generator) keyLiteral(t *schema.Table, c *schema.Column) string {
	pool := c.Name // the tables share their partition key's names, and no others
	if g.pools[pool] == nil {
		g.pools[pool] = []string{g.literal(c.Type), g.literal(c.Type), g.literal(c.Type)}
		for i := range g.pools[pool] {
			for c.Descending && g.pools[pool][i] == "{}" { // Cassandra takes it for a set, even under a map
				g.pools[pool][i] = g.literal(c.Type)
			}
		}
		if empty, ok := emptyLiteral(c.Type); ok && (c.Role == schema.Clustering || len(t.PartitionKey) > 1) && g.oneIn(2) {
			g.pools[pool][0] = empty
		}
	}
	return pick(g, g.pools[pool]...)
}
