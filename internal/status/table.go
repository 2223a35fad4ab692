package status

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// WriteTable writes the report for people: a row for each view, then whatever needs attention.
func (r Report) WriteTable(w io.Writer) error {
	var p page
	p.linef("geotail is %s", describeState(r.State, r.Cause))
	if r.State == Stopped {
		p.linef("These are its last figures, from %s. Nothing frees cdc_raw until it runs again.", formatTime(r.Time))
	} else {
		p.linef("Figures from %s, after %s up.", formatTime(r.Time), formatSeconds(r.Time.Sub(r.Started).Seconds()))
	}
	p.linef("cdc_raw holds %s. The store holds %s of its %s budget.",
		formatBytes(r.Log.CDCRawBytes), formatBytes(r.Log.StoreBytes), formatBytes(r.Log.BudgetBytes))
	if len(r.Views) > 0 {
		rows := [][]string{{"VIEW", "KIND", "STATE", "LAG", "BACKLOG", "CHANGES", "FAST", "RESYNCS", "SKIPPED", "PENDING", "DEAD"}}
		for _, v := range r.Views {
			row := []string{v.Name, v.Kind, v.condition(r.State), formatSeconds(v.LagSeconds), formatBytes(v.BacklogBytes)}
			for _, count := range []int64{v.Changes, v.FastRows, v.Resyncs, v.Skipped, v.Pending, v.deadLetterCount()} {
				row = append(row, humanize.Comma(count))
			}
			rows = append(rows, row)
		}
		p.linef("")
		p.table(rows)
	}
	p.paragraph(r.remarks())
	return p.send(w)
}

func describeState(state State, cause string) string {
	text := string(state)
	switch state {
	case WaitingForCassandra:
		text = "waiting for Cassandra"
	case WaitingForCDC:
		text = "healthy, and waiting for cdc to be switched on"
	}
	if cause != "" {
		text += ": " + cause
	}
	return text
}

// condition is the one word that matters most about a view.
func (v ViewReport) condition(daemon State) string {
	switch {
	case daemon == Stopped:
		return "stopped"
	case v.Error != "":
		return "failing"
	case daemon != Running:
		return "waiting"
	case len(v.Gaps) > 0:
		return "gap"
	case len(v.Notices) > 0:
		return "notice"
	}
	return "ok"
}

// remarks lists what needs attention, a line each.
func (r Report) remarks() []string {
	var lines []string
	for _, problem := range r.Problems {
		if text := problem.String(); text != r.Cause && text != r.Log.Problem {
			lines = append(lines, string(problem.Level)+": "+text)
		}
	}
	if r.Log.Problem != "" && r.Log.Problem != r.Cause {
		lines = append(lines, "commit log: "+r.Log.Problem)
	}
	for _, v := range r.Views {
		for _, remark := range v.remarks() {
			lines = append(lines, v.Name+": "+remark)
		}
	}
	return lines
}

func (v ViewReport) remarks() []string {
	var lines []string
	if v.Error != "" {
		lines = append(lines, fmt.Sprintf("failing since %s: %s", formatTime(v.ErrorSince), v.Error))
	}
	for _, gap := range v.Gaps {
		line := fmt.Sprintf("gap since %s (%s)", formatTime(gap.Time), gap.Cause)
		if gap.Detail != "" {
			line += ": " + gap.Detail
		}
		lines = append(lines, line)
	}
	for _, key := range slices.Sorted(maps.Keys(v.Notices)) {
		lines = append(lines, v.Notices[key])
	}
	if v.Unregistered > 0 {
		lines = append(lines, "entities not in the registry: "+humanize.Comma(v.Unregistered))
	}
	var causes []string
	for _, cause := range slices.Sorted(maps.Keys(v.DeadLetters)) {
		causes = append(causes, humanize.Comma(v.DeadLetters[cause])+" "+cause)
	}
	if len(causes) > 0 {
		lines = append(lines, "rows set aside: "+strings.Join(causes, ", ")+"; see `geotail dead-letters`")
	}
	return lines
}
