package sinks

// Arena gives borrowed rows bytes of their own, many rows to an allocation. The zero Arena is ready.
type Arena struct{ free []byte }

const arenaChunk = 32 << 10

// Keep returns a row that no longer borrows its bytes.
func (a *Arena) Keep(row *Row) Row {
	size := len(row.packed)
	if size > len(a.free) {
		a.free = make([]byte, max(size, arenaChunk))
	}
	kept := *row
	kept.packed, a.free = a.free[:size:size], a.free[size:]
	copy(kept.packed, row.packed)
	return kept
}

// Overwrite makes a kept row a copy of another, in its own bytes if they suffice.
func (r *Row) Overwrite(other *Row) {
	own := r.packed[:0]
	own = append(own, other.packed...)
	*r = *other
	r.packed = own
}
