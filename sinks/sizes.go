package sinks

import (
	"fmt"
	"strings"

	"github.com/geotail/geotail/schema"
)

// WidePartition is the size, in bytes, past which a partition slows Cassandra down.
const WidePartition = 100e6

// RowOverhead is what an SSTable spends on a row's flags, sizes, timestamp and expiry.
func RowOverhead(expires bool) int64 {
	if expires {
		return 14
	}
	return 9
}

// ValueBytes is what an SSTable spends on a value outside the partition key.
func ValueBytes(value []byte) int64 {
	if value == nil {
		return 0
	}
	return int64(len(value)) + 1
}

// BucketFor names the widest `bucket` of a history view that keeps a partition
// under half of WidePartition, at a rate in bytes per millisecond.
func BucketFor(rate float64) string {
	for _, unit := range []string{"month", "day", "hour"} {
		if rate*float64(calendarUnits[unit].length.Milliseconds()) < WidePartition/2 {
			return "`unit: " + unit + "`"
		}
	}
	return "`bucket: auto`"
}

// SpellKey spells key values for people: a=1, b="x".
func SpellKey(columns []*schema.Column, values [][]byte) string {
	parts := make([]string, len(values))
	for i, value := range values {
		spelled, err := schema.AppendJSON(nil, columns[i].Type, value)
		if err != nil {
			spelled = fmt.Appendf(nil, "0x%x", value)
		}
		parts[i] = columns[i].Name + "=" + string(spelled)
	}
	return strings.Join(parts, ", ")
}

// SpellEntity is SpellKey for a row's entity.
func (s *Source) SpellEntity(row *Row) string {
	return SpellKey(s.EntityColumns(), s.EntityValues(s.EntityKey(row)))
}
