package commitlog

import (
	"errors"
	"fmt"

	"github.com/geotail/geotail/schema"
)

// ErrCaughtUp means that a segment which may still grow has no further complete section yet.
var ErrCaughtUp = errors.New("no further entry has been written yet")

// CorruptError reports damage in a segment. The Reader can go on past it.
type CorruptError struct {
	Segment int64
	Offset  int64 // in the file; for damage inside a compressed section, where that section starts
	Cause   error
}

func (e *CorruptError) Error() string {
	return fmt.Sprintf("segment %d is damaged at offset %d: %v", e.Segment, e.Offset, e.Cause)
}

func (e *CorruptError) Unwrap() error { return e.Cause }

var (
	errHeader       = errors.New("the header fails its checksum")
	errMarker       = errors.New("a sync marker does not check out")
	errEntry        = errors.New("an entry fails its checksum")
	errSectionEnd   = errors.New("a section does not end where its sync marker says")
	errCutShort     = errors.New("the file is cut short")
	errBeforeResume = errors.New("the segment ends before the offset that was already read")
)

// UnsupportedError reports an intact segment that this package cannot read.
type UnsupportedError struct {
	Segment int64
	Feature string // such as "encryption" or "file version 9"
}

func (e *UnsupportedError) Error() string {
	return fmt.Sprintf("segment %d uses %s, which is not supported: only unencrypted logs of Cassandra 4.0 to 5.0 can be read", e.Segment, e.Feature)
}

// UnknownTableError reports an update to a table that the catalog lacks.
// Refresh the catalog and decode the entry again.
type UnknownTableError struct {
	ID schema.TableID
	// HidesOthers is set if further updates follow in the mutation. They cannot be reached without this table.
	HidesOthers bool
}

func (e *UnknownTableError) Error() string {
	if e.HidesOthers {
		return fmt.Sprintf("table id %s is not in the catalog, so the rest of its batch cannot be read either", e.ID)
	}
	return fmt.Sprintf("table id %s is not in the catalog", e.ID)
}

// UnknownColumnError reports a column, or a field of a user-defined type, that the catalog lacks.
// Refresh the catalog and decode the entry again.
type UnknownColumnError struct {
	Table  *schema.Table
	Column string
	Field  bool // the column is known, but its value has a field that its type lacks
}

func (e *UnknownColumnError) Error() string {
	if e.Field {
		return fmt.Sprintf("column %s of %s has a field that is not in the catalog", schema.Quote(e.Column), e.Table)
	}
	return fmt.Sprintf("column %s of %s is not in the catalog", schema.Quote(e.Column), e.Table)
}

// ErrMalformed is wrapped by the error for a mutation whose bytes do not fit the catalog's definitions.
// The entry passed its checksums, so the catalog is the likelier cause.
var ErrMalformed = errors.New("malformed mutation")
