package query

import (
	"encoding/base64"
	"encoding/json"
	"errors"

	"github.com/cespare/xxhash/v2"

	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
)

const cursorVersion = 1

// cursor is all that the next page needs, so any server can give it, at any time.
type cursor struct {
	Version int `json:"v"`
	// View keeps later pages on the view that the first was read from: each has its own order.
	View string `json:"view"`
	From int64  `json:"from"`
	To   int64  `json:"to"`
	// Given counts the rows of the pages so far.
	Given int `json:"given"`
	// Key and Place are those of the last row read. Key is empty if there was none.
	Key   []byte `json:"key,omitempty"`
	Place []byte `json:"place,omitempty"`
}

// checksum catches a cursor that was cut short, or given for another question.
func checksum(body []byte, question string) []byte {
	digest := xxhash.New()
	_, _ = digest.Write(body)
	_, _ = digest.WriteString(question)
	return digest.Sum(nil)
}

func (c cursor) text(question string) string {
	c.Version = cursorVersion
	body, _ := json.Marshal(c) // it holds only numbers, strings and bytes
	return base64.RawURLEncoding.EncodeToString(append(body, checksum(body, question)...))
}

func parseCursor(text, question string) (*cursor, error) {
	var c cursor
	data, err := base64.RawURLEncoding.DecodeString(text)
	end := len(data) - xxhash.New().Size()
	if err != nil || end < 0 || json.Unmarshal(data[:end], &c) != nil || c.Version != cursorVersion || c.Given < 0 {
		return nil, errors.New("cursor: it is not one that this release gave; copy it whole, or start again without it")
	}
	if string(data[end:]) != string(checksum(data[:end], question)) {
		return nil, errors.New("cursor: it belongs to another query; repeat the query that gave it, changing only limit, format or timeout")
	}
	return &c, nil
}

// row returns the last row read, or nil. Anyone can make up a cursor, so readers get only well-formed values.
func (c *cursor) row(source *sinks.Source) (*sinks.Row, error) {
	if len(c.Key) == 0 {
		return nil, nil
	}
	given := source.Row(c.Key)
	values := given.Values(nil, source.KeyColumns)
	for i, value := range values {
		if _, err := schema.AppendJSON(nil, source.Table.Columns[i].Type, value); err != nil {
			return nil, invalidf("cursor: it does not fit the key of %s; start again without it", source.Table)
		}
	}
	row := source.Pack(values)
	row.Place = string(c.Place)
	return &row, nil
}
