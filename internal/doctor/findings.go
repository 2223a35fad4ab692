// Package doctor finds what is wrong with a set-up, and says how to mend it. The doctor command and
// the daemon run the same checks.
package doctor

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/geotail/geotail/internal/status"
)

// The checks. Their names appear in JSON.
const (
	CheckCassandra     = "cassandra"
	CheckLocalNode     = "local_node"
	CheckCDCEnabled    = "cdc_enabled"
	CheckEncryption    = "log_encryption"
	CheckCDCSpace      = "cdc_total_space"
	CheckRawDir        = "cdc_raw"
	CheckRawOwner      = "cdc_raw_owner"
	CheckRawCopy       = "cdc_raw_copy"
	CheckRawDelete     = "cdc_raw_delete"
	CheckStateDir      = "state_dir"
	CheckGrants        = "grants"
	CheckDurableWrites = "durable_writes"
	CheckView          = "view"
	CheckInit          = "init"
	CheckDaemon        = "daemon"
	CheckPeers         = "peers"
	CheckSourceCDC     = "source_cdc"
	CheckBackfill      = "backfill"
	CheckHardLinks     = "hard_links"
	CheckFreshness     = "freshness"
	CheckBlockWrites   = "cdc_block_writes"
	CheckOtherCDC      = "other_cdc_tables"
	CheckRepair        = "cdc_on_repair"
)

// Checks lists the checks in the order of a safe install: nothing switches cdc on before every
// node has a daemon that can free its cdc_raw.
var Checks = []string{
	CheckCassandra, CheckLocalNode, CheckCDCEnabled, CheckEncryption, CheckCDCSpace, CheckRawDir, CheckRawOwner, CheckRawCopy,
	CheckRawDelete, CheckStateDir, CheckGrants, CheckDurableWrites, CheckView, CheckInit, CheckDaemon, CheckPeers, CheckSourceCDC, CheckBackfill,
	CheckHardLinks, CheckFreshness, CheckBlockWrites, CheckOtherCDC, CheckRepair,
}

// Findings is a list of problems.
type Findings []status.Problem

// Add adds a problem, unless it is there already.
func (f *Findings) Add(check string, level status.Level, what, fix string) {
	if problem := (status.Problem{Check: check, Level: level, What: what, Fix: fix}); !slices.Contains(*f, problem) {
		*f = append(*f, problem)
	}
}

// AddError adds an error, whose text holds its fix. A nil error adds nothing.
func (f *Findings) AddError(check string, level status.Level, err error) {
	if err != nil {
		f.Add(check, level, err.Error(), "")
	}
}

// Has reports whether a check found anything.
func (f Findings) Has(check string) bool {
	return slices.ContainsFunc(f, func(p status.Problem) bool { return p.Check == check })
}

// Failed reports whether anything must be mended.
func (f Findings) Failed() bool {
	return slices.ContainsFunc(f, func(p status.Problem) bool { return p.Level.Fails() })
}

// Blocking joins the problems that stop all delivery.
func (f Findings) Blocking() (err error) {
	for _, problem := range f.Sorted() {
		if problem.Level == status.Blocking {
			err = errors.Join(err, errors.New(problem.String()))
		}
	}
	return err
}

// Sorted returns the findings in the order in which to act on them.
func (f Findings) Sorted() Findings {
	sorted := append(Findings{}, f...)
	slices.SortStableFunc(sorted, func(a, b status.Problem) int {
		return cmp.Compare(slices.Index(Checks, a.Check), slices.Index(Checks, b.Check))
	})
	return sorted
}

// WriteJSON writes the findings on one line.
func (f Findings) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(struct {
		Version  int      `json:"version"`
		OK       bool     `json:"ok"`
		Problems Findings `json:"problems"`
	}{1, !f.Failed(), f.Sorted()})
}

// WriteText writes the problems as numbered steps, and then the warnings and notes.
func (f Findings) WriteText(w io.Writer) error {
	var steps, remarks strings.Builder
	count := 0
	for _, problem := range f.Sorted() {
		out, label := &remarks, string(problem.Level)+": "
		if problem.Level.Fails() {
			count++
			out, label = &steps, fmt.Sprintf("%d. ", count)
		}
		text := problem.What
		if problem.Fix != "" {
			text += "\nFix: " + problem.Fix
		}
		for line := range strings.SplitSeq(text, "\n") {
			out.WriteString(label + status.Printable(line) + "\n")
			label = "   "
		}
		out.WriteString("\n")
	}
	verdict := fmt.Sprintf("%d problems. Mend them in this order.", count)
	switch count {
	case 0:
		verdict = "No problems."
	case 1:
		verdict = "1 problem."
	}
	_, err := fmt.Fprintf(w, "%s%s%s\n", &steps, &remarks, verdict)
	return err
}
