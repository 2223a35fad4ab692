package sinks

import (
	"iter"
	"math/bits"
	"math/rand/v2"
)

// EntityMap holds a value for each entity's hash. Such tables are most of the daemon's memory, and
// a Go map can take twice the room, since it doubles as it grows. The zero EntityMap is empty.
type EntityMap[V any] struct {
	// A key of zero marks a free slot, so that key has the last slot to itself.
	slots   []entitySlot[V]
	used    int
	hasZero bool
	// scatter keeps keys that were chosen to collide, or copied in order from another map, from forming long runs.
	scatter uint64
}

type entitySlot[V any] struct {
	key   uint64
	value V
}

// find returns the key's slot, or the free one that it would take.
func (m *EntityMap[V]) find(key uint64) (slot *entitySlot[V], found bool) {
	size := uint64(len(m.slots) - 1)
	if key == 0 {
		return &m.slots[size], m.hasZero
	}
	high, low := bits.Mul64(key, m.scatter)
	for i, _ := bits.Mul64((high^low)*m.scatter, size); ; i++ {
		if i == size {
			i = 0
		}
		if slot = &m.slots[i]; slot.key == key || slot.key == 0 {
			return slot, slot.key == key
		}
	}
}

// Get returns the zero value for a key that was never set.
func (m *EntityMap[V]) Get(key uint64) (value V, found bool) {
	if m.used == 0 {
		return value, false
	}
	slot, found := m.find(key)
	return slot.value, found
}

// Set adds or replaces a value.
func (m *EntityMap[V]) Set(key uint64, value V) {
	if m.used >= len(m.slots)*4/5 {
		grown := EntityMap[V]{slots: make([]entitySlot[V], len(m.slots)*5/4+16), scatter: rand.Uint64() | 1}
		for key, value := range m.All() {
			grown.Set(key, value)
		}
		*m = grown
	}
	slot, found := m.find(key)
	if *slot = (entitySlot[V]{key, value}); !found {
		m.used++
		m.hasZero = m.hasZero || key == 0
	}
}

// Len counts the keys.
func (m *EntityMap[V]) Len() int { return m.used }

// All yields each key and its value, in no order.
func (m *EntityMap[V]) All() iter.Seq2[uint64, V] {
	return func(yield func(uint64, V) bool) {
		for i, slot := range m.slots {
			if (slot.key != 0 || m.hasZero && i == len(m.slots)-1) && !yield(slot.key, slot.value) {
				return
			}
		}
	}
}
