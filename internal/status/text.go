package status

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/dustin/go-humanize"
)

const maxTextBytes = 1024

// clip cuts text to about limit bytes.
func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

// Printable spells out the characters that could move a terminal's cursor or reorder a line.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// writeJSONLine also escapes the control characters that JSON allows raw. They occur only in strings.
func writeJSONLine[T any](w io.Writer, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	var line bytes.Buffer
	for _, r := range string(data) {
		if unicode.IsGraphic(r) {
			line.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&line, `\u%04x`, unit)
		}
	}
	line.WriteByte('\n')
	_, err = line.WriteTo(w)
	return err
}

// page gathers text for a terminal. All of it passes through Printable.
type page struct{ bytes.Buffer }

func (p *page) linef(format string, args ...any) {
	p.WriteString(Printable(fmt.Sprintf(format, args...)) + "\n")
}

func (p *page) table(rows [][]string) {
	columns := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = Printable(cell)
		}
		_, _ = io.WriteString(columns, strings.Join(row, "\t")+"\n") // a buffer takes everything
	}
	_ = columns.Flush()
}

// paragraph sets lines apart from what is above them.
func (p *page) paragraph(lines []string) {
	if len(lines) > 0 {
		p.WriteByte('\n')
	}
	for _, line := range lines {
		p.linef("%s", line)
	}
}

func (p *page) send(w io.Writer) error {
	_, err := p.WriteTo(w)
	return err
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func formatBytes(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

func formatSeconds(seconds float64) string {
	d := time.Duration(seconds * float64(time.Second))
	if d < 10*time.Second {
		return d.Round(time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}
