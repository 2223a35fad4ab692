package status

import "slices"

// Level says how grave a Problem is.
type Level string

// The levels, from the gravest.
const (
	// Blocking stops all delivery on this node.
	Blocking Level = "blocking"
	// Waiting means that no source has cdc on yet, which is the last step of an install.
	Waiting Level = "waiting"
	// Faulty leaves some view wrong or some node at risk.
	Faulty Level = "error"
	// Warning costs speed or safety, and may be a choice.
	Warning Level = "warning"
	// Note is worth knowing, and needs no action.
	Note Level = "note"
)

var levels = []Level{Blocking, Waiting, Faulty, Warning}

// Fails reports whether a problem of this level must be mended.
func (l Level) Fails() bool { return l != Warning && l != Note }

// Problem is one finding of the checks that doctor and the daemon share.
type Problem struct {
	// Check is a fixed word for the kind of problem.
	Check string `json:"check"`
	Level Level  `json:"level"`
	What  string `json:"what"`
	Fix   string `json:"fix,omitempty"`
}

func (p Problem) String() string {
	if p.Fix == "" {
		return p.What
	}
	return p.What + ": " + p.Fix
}

// Checked is the outcome of the daemon's checks.
type Checked struct {
	Problems []Problem
	// CDCRawLimit is the node's cdc_total_space, or zero if it is unknown.
	CDCRawLimit int64
}

// ExpectChecks keeps the daemon from counting as ready until SetChecked has been called.
func (b *Board) ExpectChecks() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.unchecked = true
}

// SetChecked replaces the outcome of the checks.
func (b *Board) SetChecked(checked Checked) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.checked, b.unchecked = checked, false
}

// applyProblems turns Running into the state that the report's problems put the daemon in.
func (r *Report) applyProblems() {
	if r.State != Running {
		return
	}
	for _, stop := range []struct {
		level Level
		state State
	}{{Blocking, Blocked}, {Waiting, WaitingForCDC}} {
		if i := slices.IndexFunc(r.Problems, func(p Problem) bool { return p.Level == stop.level }); i >= 0 {
			r.State, r.Cause = stop.state, r.Problems[i].String()
			return
		}
	}
}
