package deliver

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/geotail/geotail/cdc/commitlog"
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/resync"
)

const stateVersion = 1

// Detached is why an archive is incomplete once its source has been emptied.
const Detached = "its source was truncated or replaced, and the view keeps its rows, since it may be their only copy; " +
	"to make it equal the source, run `geotail verify --fix --force`"

// Origin holds all that can change a source or a view with no entry in the log.
type Origin struct {
	// Source is the table's id, and Truncated the time of its last TRUNCATE.
	Source    string `json:"source"`
	Truncated int64  `json:"truncated"`
	// Readded is when the last of the view's columns was dropped, which is there again.
	Readded int64 `json:"readded"`
	// View is its Identity, and ViewTruncated the time of its table's last TRUNCATE.
	View          string `json:"view"`
	ViewTruncated int64  `json:"view_truncated"`
}

// state is saved with the cursor.
type state struct {
	Version int    `json:"version"`
	Origin  Origin `json:"origin"`
	// Events has the marks of event time in milliseconds, and Deletes those of write time in microseconds.
	Events  savedMarks `json:"events"`
	Deletes savedMarks `json:"deletes"`
	// Unseen is an event time up to which the source may have rows that no log showed.
	Unseen int64 `json:"unseen"`
	// Reminded is the Unix time through which the to-do list is done.
	Reminded int64 `json:"reminded"`
	// Through is Feed.Through, in milliseconds.
	Through int64 `json:"through"`
}

// loadState reads the saved state or makes a first one, and opens a gap if the log does not tell all that happened since.
func (l *loop) loadState(ctx context.Context) error {
	saved := l.Cursor.State()
	if saved == nil {
		return l.firstState(ctx)
	}
	if err := json.Unmarshal(saved, &l.state); err != nil || l.state.Version != stateVersion {
		return fmt.Errorf("the view's cursor has format %d, and this release reads format %d: upgrade geotail", l.state.Version, stateVersion)
	}
	was, is := l.state.Origin, l.Origin
	l.state.Origin = is
	emptied := was.Source != is.Source || was.Truncated < is.Truncated
	switch {
	case emptied && l.shape.Archive:
		l.Record.Incomplete = Detached
		return l.Env.SetIncomplete(ctx, Detached)
	case was.Source != is.Source:
		l.openGap("source replaced", l.shape.Table.String()+" is a new table")
	case emptied:
		l.openGap("source truncated", l.shape.Table.String())
	case was.View != is.View || was.ViewTruncated < is.ViewTruncated:
		l.openGap("view replaced", "its storage was emptied or is another")
	case was.Readded < is.Readded:
		l.openGap("column dropped", "a column of "+l.shape.Table.String()+" was dropped and added again")
	}
	return nil
}

func (l *loop) firstState(ctx context.Context) error {
	empty, err := resync.NoRows(func(stop error) error {
		return l.View.Scan(ctx, []sinks.Span{sinks.Always}, func(sinks.Row) error { return stop })
	})
	if err != nil {
		return err
	}
	now := time.Now()
	l.state = state{
		Version: stateVersion, Origin: l.Origin, Events: noMarks, Deletes: noMarks, Unseen: sinks.NoTime,
		Reminded: now.Add(-24 * time.Hour).Unix(),
	}
	if !empty {
		l.state.Events.Floor, l.state.Deletes.Floor = now.UnixMilli(), now.UnixMicro()
	}
	if l.Record.Incomplete != "" {
		l.state.Unseen = now.UnixMilli()
	}
	// An earlier daemon may have taken segments out of cdc_raw. Rows in a lone node's view show that there was one.
	awaitsBackfill := empty && l.Record.Incomplete != ""
	if !awaitsBackfill && (l.RanBefore || !empty && l.Peers().alone()) {
		l.openGap("no cursor", "state_dir has no record of what this view was given")
	}
	return nil
}

func (l *loop) openGap(cause, detail string) {
	// The store keeps a gap that it cannot write, and shows why it cannot.
	_ = l.Cursor.OpenGap(cause, detail)
}

// save records a position before which all is delivered.
func (l *loop) save(position commitlog.Position) error {
	now := time.Now()
	l.state.Events, l.state.Deletes = l.events.save(now.UnixMilli()), l.deletes.save(now.UnixMicro())
	l.state.Reminded, l.state.Through = l.reminded.Load(), l.through.Load()
	encoded, err := json.Marshal(l.state)
	if err != nil {
		return err
	}
	// A full disk must not stop delivery. The store keeps trying, and shows the problem.
	_ = l.Report(jobLetters, l.Letters.Flush())
	_ = l.Cursor.Save(position, encoded)
	l.savedAt = now
	return nil
}
