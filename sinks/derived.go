package sinks

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/geotail/geotail/schema"
)

func (s *Source) resolveBucket() error {
	if s.Config.Bucket == nil {
		return nil
	}
	column, err := FindColumn(s.Table, s.Config.Bucket.Column)
	switch {
	case err != nil:
	case column.Role != schema.PartitionKey:
		err = fmt.Errorf("%s is a %s column, and a bucket is part of the partition key", column.Name, column.Role)
	case slices.Contains(s.Entity, column.Index):
		err = fmt.Errorf("%s is part of the entity too: take it out of there", column.Name)
	default:
		s.Bucket = column
		s.Calendar, err = NewCalendar(*s.Config.Bucket, column.Type)
	}
	if err != nil {
		return fmt.Errorf("bucket: %w", err)
	}
	return nil
}

// Derives reports whether column i is the bucket, and the view works it out instead of storing it.
func (s *Source) Derives(i int) bool { return s.Derived && i == s.Bucket.Index }

// StoredKey returns the key columns that the view stores.
func (s *Source) StoredKey() []*schema.Column {
	return slices.DeleteFunc(slices.Clone(s.Table.Columns[:s.KeyColumns]), func(c *schema.Column) bool { return s.Derives(c.Index) })
}

// PackStored is Pack for values read from the view. It fills in a derived bucket.
func (s *Source) PackStored(values [][]byte) Row {
	if s.Derived {
		if millis, ok := schema.Millis(s.TimeColumn().Type, values[s.Time]); ok {
			values[s.Bucket.Index] = s.Calendar.Value(millis)
		}
	}
	return s.Pack(values)
}

// Misfiled reports whether the view would derive another bucket than the row has.
func (s *Source) Misfiled(row *Row) bool {
	return s.Derived && !bytes.Equal(row.Value(s.Bucket.Index), s.Calendar.Value(row.Millis))
}

// StoredPartition is Partition without a derived bucket.
func (s *Source) StoredPartition(row *Row) []byte {
	if !s.Derived {
		return s.Partition(row)
	}
	return slices.Concat(row.prefix(s.Bucket.Index), s.Partition(row)[len(row.prefix(s.Bucket.Index+1)):])
}

// SavedKey is Row for a Key that may have been saved before a cutover, and then lacks the bucket.
func (s *Source) SavedKey(key []byte) Row {
	if values := s.withBucket(key, s.KeyColumns); values != nil {
		return s.PackStored(values)
	}
	return s.Row(key)
}

// SavedPartition is SavedKey for a Partition that has rows at the given time.
func (s *Source) SavedPartition(partition []byte, millis int64) []byte {
	values := s.withBucket(partition, s.Time)
	if values == nil {
		return partition
	}
	values[s.Bucket.Index] = s.Calendar.Value(millis)
	return s.Pack(values).packed
}

// withBucket makes room for the bucket among packed values, or returns nil if all n are there.
func (s *Source) withBucket(packed []byte, n int) [][]byte {
	saved := Row{packed: packed}
	if !s.Derived || len(saved.prefix(n-1)) < len(packed) {
		return nil
	}
	return slices.Insert(saved.Values(nil, n-1), s.Bucket.Index, nil)
}
