package cql

import (
	"context"
	"fmt"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

// Consistency is how many replicas a request waits for.
type Consistency uint8

// The zero Consistency is LocalQuorum.
const (
	LocalQuorum Consistency = iota
	All
	LocalOne
	EachQuorum
	Serial
)

var driverConsistency = [...]gocql.Consistency{gocql.LocalQuorum, gocql.All, gocql.LocalOne, gocql.EachQuorum, gocql.Serial}

// Query is a statement with its serialized arguments; a nil argument is null.
type Query struct {
	Text        string
	Args        [][]byte
	Consistency Consistency
	// PageSize is the rows per page; zero means 5000.
	PageSize int
	// Host pins the query to the node with this host id.
	Host string
	// AskedAt, if set, receives the Unix time at which each page was requested,
	// which is what the TTL() values in that page count from.
	AskedAt *int64
}

// value passes serialized bytes through the driver untouched, both ways.
type value []byte

func (v *value) MarshalCQL(gocql.TypeInfo) ([]byte, error) { return *v, nil }

func (v *value) UnmarshalCQL(_ gocql.TypeInfo, data []byte) error {
	*v = data
	return nil
}

// pointers lets the driver read or fill the values in place.
func pointers(values [][]byte) []any {
	boxed := make([]any, len(values))
	for i := range values {
		boxed[i] = (*value)(&values[i])
	}
	return boxed
}

func (s *Session) query(q Query) *gocql.Query {
	query := s.driver.Query(q.Text, pointers(q.Args)...).Consistency(driverConsistency[q.Consistency])
	if q.PageSize > 0 {
		query.PageSize(q.PageSize)
	}
	if q.Host != "" {
		query.SetHostID(q.Host)
	}
	return query
}

// Select calls visit for each row, until it returns an error. The row slice is
// reused; the values in it stay valid, though each pins its whole page. A page
// that fails is fetched again, so no row is visited twice.
func (s *Session) Select(ctx context.Context, q Query, visit func(row [][]byte) error) error {
	var state []byte
	for {
		var page *gocql.Iter
		err := s.retry(ctx, func() error {
			if q.AskedAt != nil {
				*q.AskedAt = time.Now().Unix()
			}
			page = s.query(q).PageState(state).IterContext(ctx)
			if page.NumRows() == 0 {
				return page.Close()
			}
			return nil
		})
		if err != nil {
			return err
		}
		if state = page.PageState(); page.NumRows() > 0 {
			row := make([][]byte, len(page.Columns()))
			for into := pointers(row); page.Scan(into...); {
				if err := visit(row); err != nil {
					return err
				}
			}
			if err := page.Close(); err != nil {
				return err
			}
		}
		if len(state) == 0 {
			return nil
		}
	}
}

// Exec runs an idempotent statement that returns no rows.
func (s *Session) Exec(ctx context.Context, q Query) error {
	return s.retry(ctx, func() error { return s.query(q).ExecContext(ctx) })
}

// CompareAndSet runs a lightweight transaction once. After an error it may or
// may not have been applied.
func (s *Session) CompareAndSet(ctx context.Context, q Query) (applied bool, err error) {
	result := s.query(q).NoSkipMetadata().IterContext(ctx)
	row := make([][]byte, len(result.Columns()))
	applied = result.Scan(pointers(row)...) && len(row[0]) == 1 && row[0][0] != 0
	return applied, result.Close()
}

// AlterSchema runs a DDL statement and waits until the nodes agree on it.
func (s *Session) AlterSchema(ctx context.Context, statement string) error {
	if err := s.Exec(ctx, Query{Text: statement}); err != nil {
		return err
	}
	// The driver only logs a disagreement.
	if err := s.driver.AwaitSchemaAgreement(ctx); err != nil {
		return fmt.Errorf("the nodes did not agree on the schema (is one down? see nodetool describecluster): %w", err)
	}
	return nil
}
