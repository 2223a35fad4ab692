package status

import (
	"io"
	"time"
)

// reportVersion rises when a field is removed or changes its meaning, but not when one is added.
const reportVersion = 1

// Report is a snapshot of one daemon: the output of `status --json`, and the body of a heartbeat.
// Times are in UTC, and counters start from zero at Started.
type Report struct {
	Version int `json:"version"`
	// Release is the program's version.
	Release string `json:"release,omitempty"`
	// Time is when the figures were taken.
	Time    time.Time `json:"time"`
	Started time.Time `json:"started"`
	State   State     `json:"state"`
	// Cause says why the daemon is in this state.
	Cause string       `json:"cause,omitempty"`
	Log   Log          `json:"log"`
	Views []ViewReport `json:"views"`
	// Problems are those that the daemon's last check of its set-up found.
	Problems []Problem `json:"problems"`
}

// Log describes the commit log segments on this node.
type Log struct {
	// StoreBytes is the size of the segments kept in state_dir.
	StoreBytes int64 `json:"store_bytes"`
	// BudgetBytes is the size past which the slowest view takes a gap.
	BudgetBytes int64 `json:"budget_bytes"`
	CDCRawBytes int64 `json:"cdc_raw_bytes"`
	// CDCRawLimitBytes is the node's cdc_total_space, or zero if it is unknown.
	CDCRawLimitBytes int64 `json:"cdc_raw_limit_bytes"`
	// Problem is what keeps the daemon from following or freeing cdc_raw.
	Problem string `json:"problem,omitempty"`
}

// Progress is a view's place in the log.
type Progress struct {
	// BacklogBytes is how much of the log lies past Position.
	BacklogBytes int64  `json:"backlog_bytes"`
	Position     string `json:"position,omitempty"`
	Gaps         []Gap  `json:"gaps"`
}

// Gap is a stretch of the log that a view missed and has yet to recover from the source.
type Gap struct {
	Cause  string    `json:"cause"`
	Detail string    `json:"detail,omitempty"`
	Time   time.Time `json:"time"`
}

// ViewReport is a snapshot of one view.
type ViewReport struct {
	Name   string `json:"name"`
	Kind   string `json:"kind"`
	Source string `json:"source"`
	// LagSeconds is how long the oldest undelivered change has waited: zero when caught up.
	LagSeconds float64 `json:"lag_seconds"`
	Progress

	// Changes counts the source's changes read from the log.
	Changes int64 `json:"changes"`
	// FastRows counts rows delivered with no read of the source.
	FastRows int64 `json:"fast_rows"`
	// Resyncs counts the keys and ranges rebuilt from the source.
	Resyncs     int64 `json:"resyncs"`
	SourceReads int64 `json:"source_reads"`
	Retries     int64 `json:"retries"`
	// Receipts counts those published for other daemons.
	Receipts int64 `json:"receipts"`
	// Skipped counts changes that another daemon's receipt showed to be delivered.
	Skipped int64 `json:"skipped"`
	// DeadLetters counts the rows set aside, by cause.
	DeadLetters map[string]int64 `json:"dead_letters"`

	// Unregistered is the number of entities that have rows but are not in the registry.
	Unregistered int64 `json:"unregistered"`
	// Pending is the number of resyncs on the to-do list.
	Pending int64 `json:"pending"`

	// Writes describes the source. Only its first view has it.
	Writes *WritesReport `json:"writes,omitempty"`
	Plan   PlanReport    `json:"plan,omitzero"`

	// Error is why the view cannot deliver; it has been failing since ErrorSince.
	Error      string    `json:"error,omitempty"`
	ErrorSince time.Time `json:"error_since,omitzero"`
	// Notices holds things that the operator should know, under fixed keys.
	Notices map[string]string `json:"notices"`
}

func (v ViewReport) deadLetterCount() (total int64) {
	for _, count := range v.DeadLetters {
		total += count
	}
	return total
}

// ParseReport reads a report's JSON, and refuses a version that it does not know.
func ParseReport(data []byte) (Report, error) {
	return parseVersioned[Report](data, reportVersion)
}

// WriteJSON writes the report on one line.
func (r Report) WriteJSON(w io.Writer) error { return writeJSONLine(w, r) }
