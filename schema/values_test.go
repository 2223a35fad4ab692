package schema

import (
	"encoding/hex"
	"encoding/json"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// That spelling and order agree with a real server's is checked in test/decoder.

var place = UserType{"place", []string{"name", "Floor"}, []string{"text", "int"}}

var spellings = []struct{ cqlType, hex, json string }{
	{"int", "ffffff85", "-123"},
	{"int", "", `""`},
	{"tinyint", "80", "-128"},
	{"varint", "008000000000000000", "9223372036854775808"},
	{"varint", "ff7f", "-129"},
	{"decimal", "000000020096", "1.50"},
	{"decimal", "00000006ff", "-0.000001"},
	{"decimal", "0000000701", "1E-7"},
	{"decimal", "fffffffb0c", "1.2E+6"},
	{"double", "4049c00000000000", "51.5"},
	{"double", "416312d000000000", "1.0E7"},
	{"double", "8000000000000000", "-0.0"},
	{"float", "377ba882", "1.5E-5"},
	{"boolean", "01", "true"},
	{"text", "225c0a01c3a9", `"\"\\\n\u0001é"`},
	{"blob", "", `"0x"`},
	{"blob", "cafe", `"0xcafe"`},
	{"uuid", "5f0c7a528d1e4b7a9c3e2a6d41f0b901", `"5f0c7a52-8d1e-4b7a-9c3e-2a6d41f0b901"`},
	{"inet", "00000000000000000000000000000001", `"0:0:0:0:0:0:0:1"`},
	{"timestamp", "ffffffffffffffff", `"1969-12-31 23:59:59.999Z"`},
	{"timestamp", "7fffffffffffffff", `"+292278994-08-17 07:12:55.807Z"`},
	{"timestamp", "8000000000000000", `"-292275055-05-16 16:47:04.192Z"`},
	{"date", "00000000", `"-5877641-06-23"`},
	{"time", "00004e94914effff", `"23:59:59.999999999"`},
	{"duration", "1b0103", `"-1y2mo1d2ns"`},
	{"duration", "000000", `""`},
	{"list<int>", "000000010000000400000007", "[7]"},
	{"map<int, text>", "0000000100000004000000070000000161", `{"7": "a"}`},
	{"tuple<int, text>", "ffffffff0000000161", `[null, "a"]`},
	{"place", "0000000161ffffffff", `{"name": "a", "\"Floor\"": null}`},
	{"vector<float, 2>", "3f80000040000000", "[1.0, 2.0]"},
	{"vector<text, 2>", "0161026263", `["a", "bc"]`},
}

func unhex(text string) []byte {
	value, err := hex.AppendDecode([]byte{}, []byte(text))
	if err != nil {
		panic(err)
	}
	return value
}

func parse(t *testing.T, cqlType, text string) []byte {
	t.Helper()
	value, err := ParseValue(MustParseType(cqlType, place), text)
	require.NoError(t, err)
	return value
}

func TestJSONBothWays(t *testing.T) {
	for _, s := range spellings {
		typ, value := MustParseType(s.cqlType, place), unhex(s.hex)
		text, err := AppendJSON([]byte("> "), typ, value)
		require.NoError(t, err)
		assert.Equal(t, "> "+s.json, string(text))
		back, err := ParseJSON(typ, []byte(s.json))
		require.NoError(t, err)
		assert.Equal(t, value, back, s.json)
		if buf := make([]byte, 0, 100); typ.Scalar() && (typ.Kind != VarInt || len(value) <= 8) {
			assert.Zero(t, testing.AllocsPerRun(1, func() { _, _ = AppendJSON(buf, typ, value) }), s.cqlType)
		}
	}
}

func TestMalformedValuesAreRefused(t *testing.T) {
	for cqlType, value := range map[string]string{
		"int": "00", "inet": "0102", "decimal": "00000001", "duration": "ff", "list<int>": "7fffffff", "set<int>": "ffffffff",
		"map<int, int>": "000000010000000400000001", "vector<float, 2>": "3f800000", "vector<text, 1>": "ff", "place": "ffffffffffffffffffffffff",
	} {
		text, err := AppendJSON([]byte("kept"), MustParseType(cqlType, place), unhex(value))
		assert.ErrorContains(t, err, "malformed", cqlType)
		assert.Equal(t, "kept", string(text))
	}
}

func TestValuesAsUsersTypeThem(t *testing.T) {
	for cqlType, same := range map[string][]string{
		"timestamp": {
			"1714568400000", "2024-05-01T13:00:00Z", "2024-05-01t13:00:00z", " 2024-05-01 13:00 ", "2024/5/1 13:00:00,000", "2024-05-01T13",
			"2024-05-01 15:00:00+0200", "2024-05-01T07:30:00-05:30", "2024-05-01 13:00:00.000000+00", "2024-05-01 13:00:00 UTC",
		},
		"date":     {"2024-05-01", "2024/05/01", "2024-05-01T00:00:00Z"},
		"time":     {"08:30:00.000", "8:30"},
		"boolean":  {"true", "TRUE", "1"},
		"uuid":     {"5f0c7a52-8d1e-4b7a-9c3e-2a6d41f0b901", "{5F0C7A52-8D1E-4B7A-9C3E-2A6D41F0B901}"},
		"blob":     {"0xcafe", "0XCAFE", "cafe"},
		"duration": {"7d1h30m", "1W90M"},
		"set<int>": {"[1, 2]", `[2, "1", 2]`},
	} {
		for _, text := range same[1:] {
			assert.Equal(t, parse(t, cqlType, same[0]), parse(t, cqlType, text), text)
		}
	}
}

func TestBadValuesNameTheCause(t *testing.T) {
	for _, bad := range [][3]string{
		{"timestamp", "01/05/2024", "year first"},
		{"timestamp", "2024-02-30", "year first"},
		{"timestamp", "2024-05-01 24:00", "year first"},
		{"timestamp", "999999999-01-01", "year first"},
		{"date", "2024-05-01 13:00", "like 2024-05-01"},
		{"tinyint", "128", "out of range"},
		{"int", "1.5", "not a valid int"},
		{"decimal", ".-5", "invalid syntax"},
		{"ascii", "é", "characters"},
		{"timeuuid", "5f0c7a52-8d1e-4b7a-9c3e-2a6d41f0b901", "version 1"},
		{"duration", "5 parsecs", "with the units"},
		{"vector<float, 2>", "[1]", "cannot have 1 elements"},
		{"list<int>", "[null]", "missing"},
		{"place", `{"room": 1}`, `no field "room"`},
	} {
		_, err := ParseValue(MustParseType(bad[0], place), bad[1])
		assert.ErrorContains(t, err, bad[2], bad[1])
	}
}

func TestCompare(t *testing.T) {
	for cqlType, ascending := range map[string]string{
		"int":               "-2147483648 -1 0 256",
		"double":            "-Infinity -1 -0 0 1e300 Infinity NaN",
		"varint":            "-123456789012345678901234567890 -129 0 128",
		"decimal":           "-1e2000000000 -2 -1.5 0 1e-2000000000 0.99 1 10",
		"date":              "0001-01-01 1969-12-31 1970-01-01",
		"uuid":              "ffffffff-0000-1000-8000-000000000000 00000000-0001-1000-7f00-000000000000 00000000-0001-1000-8000-000000000000 00000000-0000-4000-8000-000000000000",
		"timeuuid":          "00000000-0001-1000-8000-000000000000 00000000-0001-1000-7f80-000000000000 00000000-0001-1000-7f00-000000000000",
		"frozen<list<int>>": "[] [-1] [-1,0] [1]",
		"tuple<int, int>":   "[null,5] [-1] [-1,0]",
	} {
		typ, values := MustParseType(cqlType), [][]byte{nil, {}}
		for text := range strings.FieldsSeq(ascending) {
			values = append(values, parse(t, cqlType, text))
		}
		for i, a := range values {
			assert.Zero(t, Compare(typ, a, a))
			for _, b := range values[i+1:] {
				assert.Equal(t, [2]int{-1, 1}, [2]int{Compare(typ, a, b), Compare(typ, b, a)}, "%s: %x, %x", cqlType, a, b)
			}
		}
	}
	assert.Zero(t, Compare(MustParseType("decimal"), parse(t, "decimal", "1.50"), parse(t, "decimal", "1.5")))
}

func TestMillisAndFloat64(t *testing.T) {
	for cqlType, text := range map[string]string{"timestamp": "2022-02-22T19:22:22Z", "timeuuid": "c232ab00-9414-11ec-b3c8-9f6bdeced846"} {
		millis, ok := Millis(MustParseType(cqlType), parse(t, cqlType, text))
		assert.Equal(t, []any{int64(1645557742000), true}, []any{millis, ok})
		_, ok = Millis(MustParseType(cqlType), []byte{})
		assert.False(t, ok)
	}
	for _, cqlType := range []string{"double", "float", "decimal"} {
		f, ok := Float64(MustParseType(cqlType), parse(t, cqlType, "-51.25"))
		assert.Equal(t, []any{-51.25, true}, []any{f, ok})
		_, ok = Float64(MustParseType(cqlType), nil)
		assert.False(t, ok)
	}
	f, _ := Float64(MustParseType("double"), parse(t, "double", "NaN"))
	assert.True(t, math.IsNaN(f))
}

func TestPartitionKeys(t *testing.T) {
	for key, values := range map[string][][]byte{"0102": {{1, 2}}, "00010700000000": {{7}, {}}} {
		assert.Equal(t, unhex(key), AppendPartitionKey(nil, values))
		split, err := SplitPartitionKey(nil, unhex(key), len(values))
		require.NoError(t, err)
		assert.Equal(t, values, split)
	}
	for _, key := range []string{"", "00010700", "000107000001", "0001070000000000"} {
		_, err := SplitPartitionKey(nil, unhex(key), 2)
		assert.ErrorIs(t, err, ErrMalformedKey)
	}
}

func FuzzValues(f *testing.F) {
	for _, s := range spellings {
		f.Add(s.cqlType, unhex(s.hex), s.json)
	}
	f.Fuzz(func(t *testing.T, cqlType string, value []byte, text string) {
		typ, err := ParseType(cqlType, place)
		if err != nil {
			return
		}
		require.Equal(t, typ, MustParseType(typ.String(), place))
		HasUnknownField(typ, value)
		if spelled, err := AppendJSON(nil, typ, value); err == nil {
			require.True(t, json.Valid(spelled), "%s", spelled)
		}
		if parsed, err := ParseJSON(typ, []byte(text)); err == nil {
			require.Equal(t, Compare(typ, value, parsed), -Compare(typ, parsed, value))
			if typ.Kind != Empty && !strings.Contains(typ.String(), "empty") {
				_, err = AppendJSON(nil, typ, parsed)
				require.NoError(t, err)
			}
		}
	})
}
