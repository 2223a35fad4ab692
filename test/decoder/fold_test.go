// Package decoder_test checks the decoder against Cassandra itself: folding the decoded changes must give what SELECT returns.
package decoder_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/geotail/geotail/cdc/commitlog"
	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/schema"
)

const never = math.MinInt64

// fold holds copies of changes by table and partition key, and works out what they leave to be read.
type fold map[schema.TableID]map[string][]commitlog.Change

func (f fold) add(c *commitlog.Change) {
	own := *c
	own.PartitionKey, own.Clustering = cloneValues(c.PartitionKey), cloneValues(c.Clustering)
	own.Start.Prefix, own.End.Prefix = cloneValues(c.Start.Prefix), cloneValues(c.End.Prefix)
	own.Cells = slices.Clone(c.Cells)
	for i, cell := range own.Cells {
		own.Cells[i].Path, own.Cells[i].Value = bytes.Clone(cell.Path), bytes.Clone(cell.Value)
	}
	if f[c.Table.ID] == nil {
		f[c.Table.ID] = map[string][]commitlog.Change{}
	}
	key := string(schema.AppendPartitionKey(nil, c.PartitionKey))
	f[c.Table.ID][key] = append(f[c.Table.ID][key], own)
}

func cloneValues(values [][]byte) (clones [][]byte) {
	for _, v := range values {
		clones = append(clones, bytes.Clone(v))
	}
	return clones
}

// reading is one way of selecting a table.
type reading struct {
	Now int64 `json:"now"` // the time that the server was told it is
	// ElementTimes is set from Cassandra 5.0 on, where WRITETIME and TTL take collections and UDTs.
	ElementTimes bool `json:"element_times"`
}

func (r reading) hasTimes(c *schema.Column) bool {
	return c.Role >= schema.Static && c.Type.Kind != schema.Counter && (r.ElementTimes || c.Type.Scalar())
}

// rows returns each row as lines of JSON: every column, followed by its WRITETIME and TTL if it has them.
func (f fold) rows(t *schema.Table, r reading) (rows []string) {
	token := func(key string) int64 { return cql.Token([]byte(key)) }
	for _, key := range slices.SortedFunc(maps.Keys(f[t.ID]), func(a, b string) int { return cmp.Compare(token(a), token(b)) }) {
		changes := f[t.ID][key]
		var clusterings [][][]byte
		for _, c := range changes {
			if c.Op <= commitlog.Update && !c.Static {
				clusterings = append(clusterings, c.Clustering)
			}
		}
		slices.SortFunc(clusterings, func(a, b [][]byte) int { return compareClustering(t, a, b) })
		clusterings = slices.CompactFunc(clusterings, func(a, b [][]byte) bool { return compareClustering(t, a, b) == 0 })

		static, _ := liveCells(changes, true, nil, r.Now)
		before := len(rows)
		for _, clustering := range clusterings {
			if cells, inserted := liveCells(changes, false, clustering, r.Now); inserted || len(cells) > 0 {
				rows = append(rows, r.render(t, slices.Concat(changes[0].PartitionKey, clustering), append(cells, static...)))
			}
		}
		if len(rows) == before && len(static) > 0 {
			rows = append(rows, r.render(t, slices.Concat(changes[0].PartitionKey, make([][]byte, len(t.Clustering))), static))
		}
	}
	return rows
}

// compareClustering compares a row's clustering with a prefix, in storage order.
func compareClustering(t *schema.Table, clustering, prefix [][]byte) int {
	for i, value := range prefix {
		order := schema.Compare(t.Clustering[i].Type, clustering[i], value)
		if t.Clustering[i].Descending {
			order = -order
		}
		if order != 0 {
			return order
		}
	}
	return 0
}

func covers(c commitlog.Change, static bool, clustering [][]byte) bool {
	if c.Op == commitlog.DeletePartition || static || c.Static {
		return c.Op == commitlog.DeletePartition || static && c.Static
	}
	if c.Op != commitlog.DeleteRange {
		return compareClustering(c.Table, clustering, c.Clustering) == 0
	}
	start, end := compareClustering(c.Table, clustering, c.Start.Prefix), compareClustering(c.Table, clustering, c.End.Prefix)
	return (start > 0 || start == 0 && c.Start.Inclusive) && (end < 0 || end == 0 && c.End.Inclusive)
}

// liveCells returns the cells of one row that are neither overwritten, deleted nor expired,
// in path order, and whether an INSERT keeps the row alive.
func liveCells(changes []commitlog.Change, static bool, clustering [][]byte, now int64) (live []commitlog.Cell, inserted bool) {
	deletedAt, liveness := int64(never), commitlog.Change{Timestamp: never}
	var cells []commitlog.Cell
	for _, c := range changes {
		switch {
		case !covers(c, static, clustering):
			continue
		case c.Op >= commitlog.Delete:
			deletedAt = max(deletedAt, c.Timestamp)
		case c.Op == commitlog.Insert && c.Timestamp > liveness.Timestamp:
			liveness = c
		}
		cells = append(cells, c.Cells...)
	}
	unexpired := func(expiresAt int64) bool { return expiresAt == 0 || now < expiresAt }
	for i, cell := range cells {
		beaten := false
		for j, other := range cells {
			if other.Column == cell.Column && (other.Path == nil || comparePaths(cell, other) == 0) && (other.Deleted || cell.Column.Type.Kind != schema.Counter) {
				tie := other.Timestamp == cell.Timestamp && (other.Deleted || j > i)
				beaten = beaten || other.Timestamp > cell.Timestamp || tie
			}
		}
		if !beaten && !cell.Deleted && cell.Timestamp > deletedAt && unexpired(cell.ExpiresAt) {
			live = append(live, cell)
		}
	}
	slices.SortStableFunc(live, func(a, b commitlog.Cell) int {
		if a.Column != b.Column {
			return cmp.Compare(a.Column.Index, b.Column.Index)
		}
		return comparePaths(a, b)
	})
	return live, liveness.Timestamp > deletedAt && unexpired(liveness.ExpiresAt)
}

func comparePaths(a, b commitlog.Cell) int {
	if path, _ := a.Types(); path != nil {
		return schema.Compare(path, a.Path, b.Path)
	}
	return 0
}

func (r reading) render(t *schema.Table, key [][]byte, cells []commitlog.Cell) string {
	var members []string
	for _, c := range t.Columns {
		own := slices.DeleteFunc(slices.Clone(cells), func(cell commitlog.Cell) bool { return cell.Column != c })
		value := columnValue(c.Type, own)
		if c.Role < schema.Static {
			value = key[c.Index]
		}
		members = append(members, string(must(schema.AppendJSON(nil, c.Type, value))))
		if r.hasTimes(c) {
			written := perCell(c.Type, own, func(cell commitlog.Cell) string { return fmt.Sprint(cell.Timestamp) })
			left := perCell(c.Type, own, func(cell commitlog.Cell) string {
				if cell.TTL == 0 {
					return "null"
				}
				return fmt.Sprint(cell.ExpiresAt - r.Now)
			})
			members = append(members, written, left)
		}
	}
	return strings.Join(members, "\n")
}

func columnValue(t *schema.Type, cells []commitlog.Cell) []byte {
	var items [][]byte
	switch {
	case len(cells) == 0:
		return nil
	case t.Kind == schema.Counter:
		return counterTotal(cells)
	case !t.MultiCell():
		return cells[0].Value
	case t.Kind == schema.UDT:
		items = make([][]byte, len(t.Fields))
	}
	for _, cell := range cells {
		switch t.Kind {
		case schema.UDT:
			items[cell.Field()] = cell.Value
		case schema.Map:
			items = append(items, cell.Path, cell.Value)
		case schema.Set:
			items = append(items, cell.Path)
		default:
			items = append(items, cell.Value)
		}
	}
	return schema.Join(t, items)
}

func counterTotal(cells []commitlog.Cell) []byte {
	newest := map[[16]byte]commitlog.CounterShard{}
	for _, cell := range cells {
		for _, shard := range must(commitlog.AppendCounterShards(nil, cell.Value)) {
			if shard.Clock > newest[shard.ID].Clock {
				newest[shard.ID] = shard
			}
		}
	}
	var total int64
	for _, shard := range newest {
		total += shard.Count
	}
	return binary.BigEndian.AppendUint64(nil, uint64(total))
}

// perCell spells WRITETIME or TTL: one figure, or a list with one for each element or field.
func perCell(t *schema.Type, cells []commitlog.Cell, figure func(commitlog.Cell) string) string {
	if len(cells) == 0 {
		return "null"
	}
	if !t.MultiCell() {
		return figure(cells[0])
	}
	figures := slices.Repeat([]string{"null"}, max(len(cells), len(t.Fields)))
	for i, cell := range cells {
		if t.Kind == schema.UDT {
			i = cell.Field()
		}
		figures[i] = figure(cell)
	}
	return "[" + strings.Join(figures, ", ") + "]"
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
