package query

import (
	"bytes"
	"encoding/csv"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
)

// drain moves what an encoder's writer has produced to the output.
func drain(dst []byte, produced *bytes.Buffer) []byte {
	defer produced.Reset()
	return append(dst, produced.Bytes()...)
}

var numberKinds = []schema.Kind{
	schema.TinyInt, schema.SmallInt, schema.Int, schema.BigInt, schema.VarInt, schema.Counter, schema.Float, schema.Double, schema.Decimal,
}

// formulaStart matches where a spreadsheet would see a formula begin: at the start
// of a cell, and after what ends one where the list separator is not a comma.
var formulaStart = regexp.MustCompile(`(^|[;\t\r\n])([ "]*[=+\-@＝＋－＠])`)

// defuse keeps text from running as a formula, with the apostrophe that spreadsheets take to mean text.
func defuse(text string) string {
	if !strings.ContainsAny(text, "=+-@＝＋－＠") {
		return text
	}
	return formulaStart.ReplaceAllString(text, "$1'$2")
}

type csvEncoder struct {
	fields   []sinks.Field
	record   []string
	produced bytes.Buffer
	writer   *csv.Writer
}

func newCSVEncoder(fields []sinks.Field) *csvEncoder {
	e := &csvEncoder{fields: fields, record: make([]string, len(fields))}
	e.writer = csv.NewWriter(&e.produced)
	return e
}

func (e *csvEncoder) begin(dst []byte) []byte {
	for i, field := range e.fields {
		e.record[i] = defuse(field.Name)
	}
	return e.appendRecord(dst)
}

func (e *csvEncoder) row(dst []byte, _ *sinks.Row, values [][]byte) []byte {
	for i, field := range e.fields {
		e.record[i] = Text(field.Type, values[i])
		if kind := field.Type.Kind; !slices.Contains(numberKinds, kind) && kind != schema.UUID && kind != schema.Timestamp {
			e.record[i] = defuse(e.record[i])
		}
	}
	return e.appendRecord(dst)
}

func (e *csvEncoder) appendRecord(dst []byte) []byte {
	_ = e.writer.Write(e.record) // a buffer takes everything
	e.writer.Flush()
	return drain(dst, &e.produced)
}

func (*csvEncoder) end(dst []byte, _ *Summary) []byte { return dst }

// alignedRows is how many rows of a table share their columns' widths.
const alignedRows = 2000

type tableEncoder struct {
	fields   []sinks.Field
	cells    []string
	rows     int
	produced bytes.Buffer
	writer   *tabwriter.Writer
}

func newTableEncoder(fields []sinks.Field) *tableEncoder {
	e := &tableEncoder{fields: fields, cells: make([]string, len(fields))}
	e.writer = tabwriter.NewWriter(&e.produced, 0, 0, 2, ' ', 0)
	return e
}

func (e *tableEncoder) begin(dst []byte) []byte {
	for i, field := range e.fields {
		e.cells[i] = status.Printable(field.Name)
	}
	e.writeLine()
	return dst
}

func (e *tableEncoder) row(dst []byte, _ *sinks.Row, values [][]byte) []byte {
	for i, field := range e.fields {
		e.cells[i] = status.Printable(Text(field.Type, values[i]))
	}
	e.writeLine()
	if e.rows++; e.rows%alignedRows == 0 {
		return e.end(dst, nil)
	}
	return dst
}

func (e *tableEncoder) writeLine() {
	_, _ = e.writer.Write([]byte(strings.Join(e.cells, "\t") + "\n")) // a buffer takes everything
}

func (e *tableEncoder) end(dst []byte, _ *Summary) []byte {
	_ = e.writer.Flush()
	return drain(dst, &e.produced)
}
