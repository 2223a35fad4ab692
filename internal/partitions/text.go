package partitions

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/sinks/bucketed"
)

// rulesShown bounds the table; the JSON has them all.
const rulesShown = 20

// WriteJSON writes the report on one line.
func (r Report) WriteJSON(w io.Writer) error { return json.NewEncoder(w).Encode(r) }

// WriteTable writes the report for people.
func (r Report) WriteTable(w io.Writer) error {
	var text bytes.Buffer
	out := printer{tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0), config.Duration(r.WindowSeconds * float64(time.Second))}
	for i, table := range r.Tables {
		if i > 0 {
			out.row("")
		}
		out.table(table)
	}
	_ = out.Flush() // a buffer takes everything
	_, err := text.WriteTo(w)
	return err
}

type printer struct {
	*tabwriter.Writer
	window config.Duration
}

func (p printer) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = status.Printable(cell)
	}
	fmt.Fprintln(p, strings.Join(cells, "\t"))
}

func (p printer) linef(format string, args ...any) { p.row(fmt.Sprintf(format, args...)) }

func size(n int64) string { return humanize.Bytes(uint64(max(n, 0))) }

func percent(share float64) string { return humanize.FtoaWithDigits(100*share, 2) + "%" }

func (p printer) table(t Table) {
	if t.Problem != "" {
		p.linef("%s (%s): %s", t.Name, t.Kind, t.Problem)
		return
	}
	p.linef("%s (%s): %s rows in %s partitions", t.Name, t.Kind, humanize.Comma(t.Rows), humanize.Comma(t.Partitions))
	if t.Scanned < 1 {
		p.linef("  Sample: the scan stopped after %s of the ring; raise --rows, or give 0, to see the rest", percent(t.Scanned))
	}
	p.linef("  Size: p50 %s, p90 %s, p99 %s, max %s", size(t.Bytes.P50), size(t.Bytes.P90), size(t.Bytes.P99), size(t.Bytes.Max))
	p.linef("  Writes in the last %s: Gini %.2f over partitions", p.window, t.WriteGini)
	if t.Log != nil {
		p.linef("  The source's log: %s of the changes are tombstones; Gini %.2f over entities", percent(t.Log.TombstoneShare), t.Log.Gini)
	} else {
		p.linef("  The source's log: no running daemon has seen changes, so the tombstone rate is unknown")
	}
	if t.Node != nil {
		p.linef("  One node's own figures: largest flushed partition %d MiB; at most %s tombstones in a read", t.Node.LargestMiB, humanize.Comma(t.Node.MostTombstones))
	}
	if t.Unused > 0 {
		p.linef("  Left out: %s partitions of splits, which readers do not use", humanize.Comma(t.Unused))
	}
	if t.Wide+t.Widening > 0 {
		p.linef("  Warning: %s past 100 MB, and %s more will pass it. %s", humanize.Comma(t.Wide), humanize.Comma(t.Widening), remedy(t))
	}
	p.partitions("WIDEST", t.Widest)
	p.partitions("HOTTEST", t.Hottest)
	p.partitions("SOONEST TO 100 MB", t.Soonest)
	if t.Kind == "source" && t.Log != nil && len(t.Log.Hottest) > 0 {
		p.row("")
		p.row("  HOTTEST IN THE LOG", "SHARE OF CHANGES")
		for _, entity := range t.Log.Hottest {
			p.row("  "+entity.Key, percent(entity.Share))
		}
	}
	p.plan(t.Plan)
}

func remedy(t Table) string {
	switch {
	case t.Plan != nil:
		return "A running daemon splits them"
	case t.Kind == "latest":
		return "Use a `group` with fewer entities"
	}
	return "A history view with " + t.Fix + " would keep them small"
}

func (p printer) partitions(title string, list []Partition) {
	if len(list) == 0 {
		return
	}
	p.row("")
	p.row("  "+title, "SIZE", "ROWS", "RECENT WRITES", "A DAY", "PASSES 100 MB", "FIX")
	for _, one := range list {
		more, passes := "", "no"
		if one.Cut {
			more = "over "
		}
		if one.Wide {
			passes = "already"
		} else if !one.WideAt.IsZero() {
			passes = one.WideAt.Format("2006-01-02 15:04")
		}
		p.row("  "+one.Key, more+size(one.Bytes), humanize.Comma(one.Rows), humanize.Comma(one.RecentWrites),
			size(int64(one.BytesPerDay)), passes, strings.Trim(one.Fix, "`"))
	}
}

func (p printer) plan(plan []bucketed.KeyRules) {
	var rows [][]string
	for _, key := range plan {
		for _, rule := range key.Rules {
			name, kind := "all keys", "plan"
			if key.Key != "" {
				name = key.Key
			}
			if rule.Split {
				kind = "split"
			}
			rows = append(rows, []string{"  " + name, kind, string(rule.Stage), eventTime(rule.From), eventTime(rule.To), buckets(rule)})
		}
	}
	if len(rows) == 0 {
		return
	}
	p.row("")
	p.row("  PLAN FOR", "RULE", "STAGE", "FROM", "TO", "BUCKETS")
	for _, row := range rows[:min(len(rows), rulesShown)] {
		p.row(row...)
	}
	if len(rows) > rulesShown {
		p.linef("  and %d more rules, which --json lists", len(rows)-rulesShown)
	}
}

func eventTime(millis int64) string {
	if at := time.UnixMilli(millis).UTC(); at.Year() > 0 && at.Year() < 10_000 {
		return at.Format(time.DateTime)
	}
	return "-"
}

func buckets(rule bucketed.Rule) string {
	switch {
	case rule.Width > 0:
		return config.Duration(time.Duration(rule.Width)*time.Millisecond).String() + " each"
	case rule.Shards > 1:
		return fmt.Sprintf("%d shards", rule.Shards)
	}
	return humanize.Comma(int64(len(rule.Cuts) + 1))
}
