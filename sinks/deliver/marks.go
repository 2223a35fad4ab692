package deliver

import (
	"maps"
	"math"
	"sync"

	"github.com/geotail/geotail/sinks"
)

const (
	// maxMarks bounds the entities tracked one by one. Past it they share a floor.
	maxMarks = 1 << 20
	// maxAhead bounds what is saved with each cursor.
	maxAhead = 4096
)

// marks holds the highest value seen for each entity. It may err upward, which
// only costs a resync. It is safe for concurrent use.
type marks struct {
	mu sync.Mutex
	// floor stands for every entity, seen or not.
	floor int64
	each  sinks.EntityMap[int64]
	// past is the highest value that was not ahead of the clock, and ahead has
	// the others, so that one fast clock does not raise the floor of all.
	past  int64
	ahead map[uint64]int64
}

// savedMarks is small, and no lower than the marks for any entity.
type savedMarks struct {
	Floor int64            `json:"floor"`
	Ahead map[uint64]int64 `json:"ahead,omitempty"`
}

var noMarks = savedMarks{Floor: math.MinInt64}

func newMarks(saved savedMarks) *marks {
	m := &marks{}
	m.restore(saved)
	return m
}

func (m *marks) restore(saved savedMarks) {
	m.floor, m.past, m.each, m.ahead = saved.Floor, saved.Floor, sinks.EntityMap[int64]{}, map[uint64]int64{}
	for entity, value := range saved.Ahead {
		m.each.Set(entity, value)
		m.ahead[entity] = value
	}
}

// below reports whether the entity's mark is below a value.
func (m *marks) below(entity uint64, value int64) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.belowLocked(entity, value)
}

func (m *marks) belowLocked(entity uint64, value int64) bool {
	mark, seen := m.each.Get(entity)
	return m.floor < value && (!seen || mark < value)
}

// raise reports whether the entity's mark was below the value. now is in the value's unit.
func (m *marks) raise(entity uint64, value, now int64) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.belowLocked(entity, value) {
		return false
	}
	if m.each.Set(entity, value); value > now {
		m.ahead[entity] = value
	} else {
		m.past = max(m.past, value)
	}
	if m.each.Len() > maxMarks {
		m.restore(m.saveLocked(now))
	}
	return true
}

func (m *marks) save(now int64) savedMarks {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.saveLocked(now)
}

func (m *marks) saveLocked(now int64) savedMarks {
	m.foldThrough(now)
	if len(m.ahead) > maxAhead {
		m.foldThrough(math.MaxInt64)
	}
	return savedMarks{Floor: m.past, Ahead: maps.Clone(m.ahead)}
}

func (m *marks) foldThrough(limit int64) {
	for entity, value := range m.ahead {
		if value <= limit {
			m.past = max(m.past, value)
			delete(m.ahead, entity)
		}
	}
}
