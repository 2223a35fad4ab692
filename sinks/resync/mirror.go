package resync

import (
	"context"
	"math"

	"github.com/geotail/geotail/sinks"
)

// Mirror is the part of sinks.View that is the same for every view that keeps
// all of its source's rows. Such a view embeds it.
type Mirror struct{ *SourceReader }

// NewMirror returns a Mirror for a shape.
func NewMirror(env *Env, shape *sinks.Shape) Mirror { return Mirror{NewSourceReader(env, shape)} }

// Shape implements sinks.Setup.
func (m Mirror) Shape() *sinks.Shape { return m.shape }

// Digest implements sinks.Lister.
func (m Mirror) Digest(row *sinks.Row) uint64 { return m.shape.Digest(row) }

// Stamp implements sinks.Lister. A source timestamp is no version of a row,
// which can move and move back without its highest one rising, so the stamp
// also tops those that the view has used.
func (Mirror) Stamp(subject *sinks.Subject, _ *sinks.Row, atLeast int64) int64 {
	highest := max(subject.Stamp, subject.Written, atLeast, 0)
	if subject.Source != nil {
		highest = max(highest, subject.Source.Stamp)
	}
	for _, held := range subject.Held {
		highest = max(highest, held.Stamp)
	}
	return min(highest, math.MaxInt64-1) + 1
}

// Confirm implements sinks.Writer. The first version of a row has nothing to lose against.
func (Mirror) Confirm(context.Context) ([]sinks.Row, error) { return nil, nil }
