package cql

import (
	"context"
	"fmt"
	"math"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

// WholeRing covers every token; no key hashes to the lowest one.
var WholeRing = TokenRange{Start: math.MinInt64, End: math.MaxInt64}

// Scan reads a table in token order.
type Scan struct {
	Table, PartitionKey, Columns string // as written in CQL
	// FirstRows reads only the first row of each partition.
	FirstRows bool
	AskedAt   *int64 // as in Query
}

// Scan visits each row in a token range, with its token. Where Cassandra gives
// up on a stretch because it holds too many tombstones, it goes on in
// narrower ranges.
func (s *Session) Scan(ctx context.Context, scan Scan, tokens TokenRange, visit func(token int64, row [][]byte) error) error {
	text := fmt.Sprintf("SELECT token(%[1]s), %[2]s FROM %[3]s WHERE token(%[1]s) > ? AND token(%[1]s) <= ?",
		scan.PartitionKey, scan.Columns, scan.Table)
	if scan.FirstRows {
		text += " PER PARTITION LIMIT 1"
	}
	after, width := tokens.Start, uint64(tokens.End-tokens.Start)
	current, visited := after, 0 // the partition being read, and its rows already visited
	for after < tokens.End {
		through := after + int64(min(width, uint64(tokens.End-after)))
		skip := visited
		var visitErr error
		query := Query{Text: text, Args: [][]byte{BigInt(after), BigInt(through)}, AskedAt: scan.AskedAt}
		err := s.Select(ctx, query, func(row [][]byte) error {
			if token := Integer(row[0]); token != current {
				current, visited, skip = token, 0, 0
			}
			if skip > 0 {
				skip--
				return nil
			}
			visited++
			visitErr = visit(current, row[1:])
			return visitErr
		})
		switch {
		case err == nil:
			after, width = through, max(width, width*2)
		case visitErr == nil && code(err) == gocql.ErrCodeReadFailure && width > 1:
			width = uint64(through-after) / 8
			if current > after {
				after = current - 1
			}
			width = max(width, 1)
		default:
			return err
		}
	}
	return nil
}
