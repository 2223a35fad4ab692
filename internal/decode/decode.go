// Package decode prints commit log segments as JSON Lines, or counts what is in them.
package decode

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/geotail/geotail/cdc/commitlog"
	"github.com/geotail/geotail/schema"
)

// Options say what Run decodes, and where it prints.
type Options struct {
	Catalog *schema.Catalog
	// Paths are segments, or directories of them.
	Paths []string
	// Tables holds KEYSPACE.TABLE and KEYSPACE.* patterns. None means all but Cassandra's own tables.
	Tables []string
	// Stats prints one object of counts in place of the changes.
	Stats bool
	// Out takes the JSON, and Problems a line for each thing that could not be read.
	Out, Problems io.Writer
}

// stats is what Options.Stats prints.
type stats struct {
	Segments   int64                       `json:"segments"`
	Entries    int64                       `json:"entries"`
	Changes    int64                       `json:"changes"`
	Cells      int64                       `json:"cells"`
	Damaged    int64                       `json:"damaged"`
	Unreadable int64                       `json:"unreadable_entries"`
	Tables     map[string]map[string]int64 `json:"tables"`
}

type opCounts [commitlog.DeletePartition + 1]int64

type run struct {
	Options
	reader   commitlog.Reader
	decoder  *commitlog.Decoder
	lines    Lines
	pending  []byte
	writeErr error
	end      commitlog.Position

	stats    stats
	counts   map[*schema.Table]*opCounts
	reported map[string]bool
	failed   bool
}

// Run decodes all that can be decoded. If that is not everything, it returns an error at the end.
func Run(ctx context.Context, options Options) error {
	wanted, err := tableFilter(options.Catalog, options.Tables)
	if err != nil {
		return err
	}
	paths, err := listSegments(options.Paths)
	if err != nil {
		return err
	}
	r := &run{
		Options: options, decoder: commitlog.NewDecoder(options.Catalog, wanted),
		counts: map[*schema.Table]*opCounts{}, reported: map[string]bool{},
	}
	for _, path := range paths {
		if err := r.segment(ctx, path); err != nil {
			r.problem(path, err)
		}
		if err := errors.Join(r.flush(), ctx.Err()); err != nil {
			return err
		}
	}
	if options.Stats {
		if err := r.printStats(); err != nil {
			return err
		}
	}
	if r.failed {
		return errors.New("part of the log could not be decoded")
	}
	return nil
}

func (r *run) segment(ctx context.Context, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return errors.Unwrap(err)
	}
	defer file.Close()
	_, segment, _ := commitlog.ParseFileName(filepath.Base(path))
	r.reader.Reset(file, segment)
	r.reader.Finish()
	r.stats.Segments++
	emit := r.print
	if r.Stats {
		emit = r.count
	}
	const entriesPerCancelCheck = 1024
	for r.writeErr == nil && (r.stats.Entries%entriesPerCancelCheck != 0 || ctx.Err() == nil) {
		entry, err := r.reader.Next()
		if err == nil {
			r.stats.Entries++
			r.end = entry.End
			if err := r.decoder.Decode(entry.Mutation, emit); err != nil {
				r.unreadable(path, err)
			}
			continue
		}
		damage, damaged := errors.AsType[*commitlog.CorruptError](err)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case !damaged:
			return err
		case damage.Segment == 0:
			return errors.New("this is not a commit log segment; if it is one with a damaged header, give it back its name, CommitLog-VERSION-ID.log")
		}
		r.stats.Damaged++
		r.problem(path, err)
	}
	return nil
}

func (r *run) print(c *commitlog.Change) (err error) {
	const flushSize = 128 << 10
	if r.pending, err = r.lines.Append(r.pending, c, r.end); len(r.pending) >= flushSize {
		_ = r.flush() // kept in writeErr
	}
	return err
}

func (r *run) flush() error {
	if r.writeErr == nil && len(r.pending) > 0 {
		_, r.writeErr = r.Out.Write(r.pending)
	}
	r.pending = r.pending[:0]
	return r.writeErr
}

func (r *run) count(c *commitlog.Change) error {
	counts := r.counts[c.Table]
	if counts == nil {
		counts = new(opCounts)
		r.counts[c.Table] = counts
	}
	counts[c.Op]++
	r.stats.Changes++
	r.stats.Cells += int64(len(c.Cells))
	return nil
}

func (r *run) printStats() error {
	r.stats.Tables = map[string]map[string]int64{}
	for table, counts := range r.counts {
		name := table.String()
		if r.stats.Tables[name] == nil {
			r.stats.Tables[name] = map[string]int64{}
		}
		for op := commitlog.Insert; op <= commitlog.DeletePartition; op++ {
			r.stats.Tables[name][op.String()] += counts[op]
		}
	}
	return json.NewEncoder(r.Out).Encode(r.stats)
}

// unreadable reports an intact entry that the catalog does not explain, once for each cause.
func (r *run) unreadable(path string, err error) {
	r.stats.Unreadable++
	// An unknown table cannot be one of those asked for by name, but it may be an earlier table of that name.
	unknown, _ := errors.AsType[*commitlog.UnknownTableError](err)
	r.failed = r.failed || unknown == nil || unknown.HidesOthers || len(r.Tables) == 0
	if cause := err.Error(); !r.reported[cause] {
		r.reported[cause] = true
		fmt.Fprintf(r.Problems, "%s: entry %s, and any like it: %s; decode with a catalog exported while the log was being written\n", path, r.end, cause)
	}
}

func (r *run) problem(path string, err error) {
	r.failed = true
	fmt.Fprintf(r.Problems, "%s: %v\n", path, err)
}
