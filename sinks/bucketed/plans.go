package bucketed

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks/resync"
)

const (
	planFormat = 1
	// lease is how long a process goes by a plan after asking for it.
	lease = 3 * time.Second
	// maxCachedKeys bounds the memory that keys' own rules take.
	maxCachedKeys = 10_000
)

// plans keeps a view's plan. It is one partition, changed only by lightweight
// transaction. The row of the empty key is the head, which every process holds in
// memory; a key with rules of its own has a row, which is read when needed.
type plans struct {
	session *cql.Session
	table   cql.Table
	// first is the shared rule of a plan that has never changed.
	first Rule

	latest     atomic.Pointer[snapshot]
	refreshing chan struct{}

	mu  sync.Mutex
	own map[string]Rules
}

// snapshot is the head of a plan, as it was no earlier than asked.
type snapshot struct {
	asked   time.Time
	version int32
	shared  Rules
	// keys has, by the hash of each key with rules of its own, their version.
	keys map[uint64]listing
}

type listing struct {
	version int32
	settled bool
}

const listingBytes = 8 + 4 + 1

func keyHash(key string) uint64 { return xxhash.Sum64String(key) }

func (s *snapshot) unsettledKeys() (count int) {
	for _, listed := range s.keys {
		if !listed.settled {
			count++
		}
	}
	return count
}

func newPlans(env *resync.Env, firstWidth time.Duration) (*plans, error) {
	table, err := env.Table("_plan")
	table.Columns = []schema.Column{
		cql.Column("part", "int", schema.PartitionKey),
		cql.Column("key", "blob", schema.Clustering),
		cql.Column("rules", "text", schema.Regular),
		// Only the head has these two.
		cql.Column("version", "int", schema.Regular),
		cql.Column("listed", "blob", schema.Regular),
		// Part 1 says which daemon does the planning, and how far it has come.
		cql.Column("planner", "text", schema.Regular),
		cql.Column("handled", "bigint", schema.Regular),
	}
	return &plans{
		session: env.Session, table: table, refreshing: make(chan struct{}, 1), own: map[string]Rules{},
		first: Rule{From: -endOfTime, To: endOfTime, Width: firstWidth.Milliseconds(), Shards: 1, Stage: Settled},
	}, err
}

func (p *plans) read(ctx context.Context, query cql.Query, visit func([][]byte) error) error {
	query.Text = fmt.Sprintf(query.Text, p.table)
	if err := p.session.Select(ctx, query, visit); err != nil {
		return fmt.Errorf("read %s: %w", p.table, err)
	}
	return nil
}

// current returns a snapshot whose lease had not ended when it was called.
func (p *plans) current(ctx context.Context) (*snapshot, error) { return p.noOlderThan(ctx, lease) }

func (p *plans) noOlderThan(ctx context.Context, age time.Duration) (*snapshot, error) {
	now := time.Now()
	if s := p.latest.Load(); s != nil && now.Sub(s.asked) < age {
		return s, nil
	}
	select {
	case p.refreshing <- struct{}{}:
		defer func() { <-p.refreshing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	s := p.latest.Load()
	if s != nil && now.Sub(s.asked) < age {
		return s, nil
	}
	s, err := p.head(ctx, s, cql.LocalQuorum)
	if err == nil {
		p.latest.Store(s)
	}
	return s, err
}

// head reads the head; only its version, if that is still the known one's.
func (p *plans) head(ctx context.Context, known *snapshot, level cql.Consistency) (*snapshot, error) {
	s := &snapshot{asked: time.Now(), shared: Rules{Rules: []Rule{p.first}}, keys: map[uint64]listing{}}
	if known != nil {
		err := p.read(ctx, cql.Query{Text: "SELECT version FROM %s WHERE part = 0 AND key = 0x", Consistency: level}, func(row [][]byte) error {
			s.version = int32(cql.Integer(row[0]))
			return nil
		})
		if err != nil || s.version == known.version {
			s.shared, s.keys = known.shared, known.keys
			return s, err
		}
	}
	return s, p.read(ctx, cql.Query{Text: "SELECT version, rules, listed FROM %s WHERE part = 0 AND key = 0x", Consistency: level}, func(row [][]byte) (err error) {
		s.version = int32(cql.Integer(row[0]))
		for entries := row[2]; len(entries) >= listingBytes; entries = entries[listingBytes:] {
			s.keys[binary.BigEndian.Uint64(entries)] = listing{int32(cql.Integer(entries[8:12])), entries[12] != 0}
		}
		if row[1] != nil {
			s.shared, err = parseRules(row[1])
		}
		return err
	})
}

func parseRules(text []byte) (rules Rules, err error) {
	if err := json.Unmarshal(text, &rules); err != nil {
		return rules, fmt.Errorf("the plan is damaged: %w", err)
	}
	if rules.Format != planFormat {
		return rules, fmt.Errorf("the plan has format %d, and this release reads format %d: upgrade geotail", rules.Format, planFormat)
	}
	if slices.ContainsFunc(rules.Rules, func(r Rule) bool { return r.Shards < 1 || r.From > r.To || !slices.IsSorted(r.Cuts) }) {
		return rules, errors.New("the plan is damaged: a rule has no shards, or runs backwards")
	}
	return rules, nil
}

// layout costs a read only for a key whose own rules are not in memory yet.
func (p *plans) layout(ctx context.Context, s *snapshot, key string) (layout, error) {
	listed, has := s.keys[keyHash(key)]
	if !has {
		return layout{shared: s.shared}, nil
	}
	p.mu.Lock()
	own := p.own[key]
	p.mu.Unlock()
	// A quorum can show the head of a change that is still being committed, and then not its row.
	for _, level := range [...]cql.Consistency{cql.LocalQuorum, cql.Serial} {
		if own.Version >= listed.version {
			break
		}
		var err error
		if own, err = p.ownRules(ctx, key, level); err != nil {
			return layout{}, err
		}
	}
	return layout{shared: s.shared, own: own}, nil
}

func (p *plans) ownRules(ctx context.Context, key string, level cql.Consistency) (own Rules, err error) {
	query := cql.Query{Text: "SELECT rules FROM %s WHERE part = 0 AND key = ?", Args: [][]byte{cql.Text(key)}, Consistency: level}
	err = p.read(ctx, query, func(row [][]byte) (err error) {
		own, err = parseRules(row[0])
		return err
	})
	if err == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		if len(p.own) >= maxCachedKeys {
			clear(p.own)
		}
		p.own[key] = own
	}
	return own, err
}

// each visits every key that has rules of its own.
func (p *plans) each(ctx context.Context, visit func(key string, own Rules)) error {
	return p.read(ctx, cql.Query{Text: "SELECT key, rules FROM %s WHERE part = 0 AND key > 0x", PageSize: 200}, func(row [][]byte) error {
		own, err := parseRules(row[1])
		visit(string(row[0]), own)
		return err
	})
}

// allKeys stands for the shared rules where a key is called for. No key is empty.
const allKeys = ""

var errOvertaken = errors.New("another daemon changed the plan first")

// change replaces a key's rules, if the plan is still as in the snapshot. A rule
// whose Since is zero is new to its stage.
func (p *plans) change(ctx context.Context, s *snapshot, key string, rules Rules) error {
	rules.Format, rules.Version, rules.Rules = planFormat, s.version+1, slices.Clone(rules.Rules)
	for i := range rules.Rules {
		if rule := &rules.Rules[i]; rule.Stage == Settled {
			rule.Since, rule.At, rule.Next, rule.Stamp = 0, 0, 0, 0
		} else if rule.Since == 0 {
			rule.Since, rule.At = rules.Version, time.Now().UnixMilli()
		}
	}
	keys := maps.Clone(s.keys)
	if key != allKeys {
		keys[keyHash(key)] = listing{rules.Version, rules.settled()}
	}
	entries := make([]byte, 0, len(keys)*listingBytes)
	for hash, listed := range keys {
		entries = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(entries, hash), uint32(listed.version))
		entries = append(entries, cql.Boolean(listed.settled)...)
	}
	text, err := json.Marshal(rules)
	if err != nil {
		return err
	}
	var expected []byte
	if s.version != 0 {
		expected = cql.Int(s.version)
	}
	// The other data centres are sure to have it only once the planner has confirmed it.
	applied, err := p.session.CompareAndSet(ctx, cql.Query{
		Text: fmt.Sprintf("BEGIN BATCH UPDATE %s SET version = ?, listed = ? WHERE part = 0 AND key = 0x IF version = ?; "+
			"UPDATE %[1]s SET rules = ? WHERE part = 0 AND key = ?; APPLY BATCH", p.table),
		Args: [][]byte{cql.Int(rules.Version), entries, expected, text, cql.Text(key)},
	})
	if err != nil {
		return fmt.Errorf("change %s: %w", p.table, err)
	}
	if _, err := p.noOlderThan(ctx, 0); err != nil || applied {
		return err
	}
	return errOvertaken
}
