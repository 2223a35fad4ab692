package schema

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseType(t *testing.T) {
	userTypes := []UserType{place, {"My Type", []string{"at"}, []string{"frozen<place>"}}, {"date", []string{"d"}, []string{"int"}}}
	for text, want := range map[string]string{
		" VARCHAR ":                      "text",
		"map<text,frozen<list<int>>>":    "map<text, frozen<list<int>>>",
		"frozen<set<list<int>>>":         "frozen<set<frozen<list<int>>>>",
		"tuple<int, place>":              "frozen<tuple<int, frozen<place>>>",
		"vector<float,3>":                "vector<float, 3>",
		`"My Type"`:                      `"My Type"`,
		`frozen<"date">`:                 `frozen<"date">`,
		"'com.acme.It''s(com.acme.Odd)'": "'com.acme.It''s(com.acme.Odd)'",
	} {
		assert.Equal(t, want, MustParseType(text, userTypes...).String())
	}
	loop := UserType{"loop", []string{"next"}, []string{"frozen<loop>"}}
	for text, cause := range map[string]string{
		"": "missing", "list<int": `expected ">"`, "map<int>": `expected ","`, "int>": "unexpected", "nope": "unknown type nope",
		"vector<int, 0>": "dimension", `"open`: "closing", "loop": "nest", strings.Repeat("list<", 1e5): "nest",
	} {
		_, err := ParseType(text, loop)
		assert.ErrorContains(t, err, cause)
	}
}

func TestQuote(t *testing.T) {
	for name, want := range map[string]string{"lat_2": "lat_2", "Lat": `"Lat"`, "order": `"order"`, "2d": `"2d"`, "_x": `"_x"`, `a"; --`: `"a""; --"`, "": `""`} {
		assert.Equal(t, want, Quote(name))
	}
}

// table makes ks.t with a key of k and c, and regular columns given as "name type".
func table(t testing.TB, id byte, regular ...string) *Table {
	var columns []Column
	for _, definition := range regular {
		name, cqlType, _ := strings.Cut(definition, " ")
		columns = append(columns, Column{Name: name, Type: MustParseType(cqlType, place), Role: Regular})
	}
	made, err := NewTable(TableID{id}, "ks", "t", append(columns,
		Column{Name: "c", Type: MustParseType("int"), Role: Clustering, Descending: true},
		Column{Name: "k", Type: MustParseType("text"), Role: PartitionKey}))
	require.NoError(t, err)
	return made
}

func TestColumnOrder(t *testing.T) {
	made := table(t, 1, "z int", "a int")
	for i, name := range []string{"k", "c", "a", "z"} {
		assert.Equal(t, i, made.Column(name).Index)
		assert.Same(t, made.Columns[i], made.Column(name))
	}
}

func TestMergeKeepsWhatWasDropped(t *testing.T) {
	first, second, third := NewCatalog(table(t, 1, "a int", "b text")), NewCatalog(table(t, 1, "a int")), NewCatalog(table(t, 2, "x int"))
	merged := (*Catalog)(nil).Merge(first).Merge(second).Merge(second).Merge(third)
	assert.Equal(t, TableID{2}, merged.Table("ks", "t").ID)
	old := merged.ByID(TableID{1})
	assert.True(t, old.Dropped)
	assert.Nil(t, old.Column("b"))
	assert.Equal(t, "text", old.DroppedColumn("b").Type.String())
	assert.Zero(t, old.IDReusedAt)
	assert.Equal(t, NewCatalog(table(t, 1, "a int")), second, "an input was changed")

	// A node that was behind may have been the one that lacked the table.
	assert.Equal(t, TableID{1}, merged.Merge(first).Table("ks", "t").ID)
}

func TestMergeNoticesAReusedID(t *testing.T) {
	again := table(t, 1, "a float")
	again.DefinedAt = 500
	merged := NewCatalog(table(t, 1, "a int")).Merge(NewCatalog(again))
	assert.EqualValues(t, 500, merged.Merge(NewCatalog(table(t, 1, "a float", "b int"))).ByID(TableID{1}).IDReusedAt)
}

func sampleCatalog(t testing.TB) *Catalog {
	live := table(t, 2, "at place", "been list<frozen<place>>")
	live.CDC, live.DefaultTTL, live.DefinedAt, live.IDReusedAt = true, 60, 9, 8
	live.DroppedColumns = []DroppedColumn{{"old", MustParseType("set<int>"), Static, 7}}
	return NewCatalog(table(t, 1, "a int")).Merge(NewCatalog(live))
}

func TestCatalogJSON(t *testing.T) {
	text, err := json.Marshal(sampleCatalog(t))
	require.NoError(t, err)
	var back Catalog
	require.NoError(t, json.Unmarshal(text, &back))
	assert.Equal(t, sampleCatalog(t), &back)

	for text, cause := range map[string]string{
		`{"version": 2, "tables": 5}`: "format version 2",
		`{}`:                          "format version 0",
		`{"version": 1, "tables": [{"keyspace": "a", "name": "b"}]}`:                                 "a.b has no partition key",
		`{"version": 1, "tables": [{"columns": [{"name": "k", "type": "int", "kind": "primary"}]}]}`: `unknown column kind "primary"`,
	} {
		assert.ErrorContains(t, json.Unmarshal([]byte(text), &back), cause)
	}
}

func FuzzCatalog(f *testing.F) {
	text, err := json.Marshal(sampleCatalog(f))
	require.NoError(f, err)
	f.Add(text)
	f.Fuzz(func(t *testing.T, text []byte) {
		var first, second Catalog
		if json.Unmarshal(text, &first) != nil {
			return
		}
		written, err := json.Marshal(first.Merge(&first))
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(written, &second))
		require.Len(t, second.Tables(), len(first.Tables()))
	})
}
