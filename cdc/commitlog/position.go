package commitlog

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Position is a place in one node's log. Positions from different nodes do not compare.
type Position struct {
	Segment int64
	// Offset counts bytes as Cassandra does: in the file, or in what the file would be without compression.
	Offset int64
}

// Compare returns -1, 0 or 1 as p is before, at or after q.
func (p Position) Compare(q Position) int {
	return cmp.Or(cmp.Compare(p.Segment, q.Segment), cmp.Compare(p.Offset, q.Offset))
}

// String returns SEGMENT:OFFSET.
func (p Position) String() string { return string(p.Append(nil)) }

// Append appends what String returns.
func (p Position) Append(dst []byte) []byte {
	return strconv.AppendInt(append(strconv.AppendInt(dst, p.Segment, 10), ':'), p.Offset, 10)
}

// ParsePosition is the inverse of Position.String.
func ParsePosition(text string) (Position, error) {
	before, after, _ := strings.Cut(text, ":")
	segment, segmentErr := strconv.ParseUint(before, 10, 63)
	offset, offsetErr := strconv.ParseUint(after, 10, 63)
	if segmentErr != nil || offsetErr != nil {
		return Position{}, fmt.Errorf("%q is not a log position: write it as SEGMENT:OFFSET", text)
	}
	return Position{int64(segment), int64(offset)}, nil
}

// MarshalText implements encoding.TextMarshaler.
func (p Position) MarshalText() ([]byte, error) { return p.Append(nil), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Position) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePosition(string(text))
	return err
}

var fileNamePattern = regexp.MustCompile(`^CommitLog-(\d+)-(\d+)\.log$`)

// ParseFileName reads a base name of the form CommitLog-VERSION-SEGMENT.log.
func ParseFileName(name string) (version int, segment int64, ok bool) {
	m := fileNamePattern.FindStringSubmatch(name)
	if m == nil {
		return 0, 0, false
	}
	version, versionErr := strconv.Atoi(m[1])
	segment, segmentErr := strconv.ParseInt(m[2], 10, 64)
	if versionErr != nil || segmentErr != nil {
		return 0, 0, false
	}
	return version, segment, true
}
