package query

import (
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/geo"
)

func parseQuery(t *testing.T, kind Kind, text string, now time.Time) (*Request, error) {
	values, err := url.ParseQuery(text)
	require.NoError(t, err)
	return Parse(kind, values, now)
}

func TestBoxSpellings(t *testing.T) {
	london := geo.Box{West: -0.2, South: 51.4, East: 0.1, North: 51.6}
	for text, want := range map[string]geo.Box{
		"bbox=-0.2,51.4,0.1,51.6":      london,
		"bbox=[−0.2, 51.4, 0.1, 51.6]": london,
		"lat=51.4:51.6&lon=-0.2:0.1":   london,
		"lat=51.4:51.6":                {West: -180, South: 51.4, East: 180, North: 51.6},
		"lon=179:-179":                 {West: 179, South: -90, East: -179, North: 90},
	} {
		request, err := parseQuery(t, Box, text, testNow)
		require.NoError(t, err, text)
		assert.Equal(t, want, request.box, text)
	}
	assert.Empty(t, swapWarning(geo.Box{West: 170, East: -120}))
	assert.NotEmpty(t, swapWarning(geo.Box{West: 0.1, East: -0.2}))
}

func TestBadRequestsNameTheirCause(t *testing.T) {
	for _, c := range []struct {
		kind       Kind
		text, want string
	}{
		{Box, "", "the box is missing"},
		{Box, "bbox=1,2,3", "WEST,SOUTH,EAST,NORTH"},
		{Box, "bbox=1,2,3,4&lat=1:2", "not both"},
		{Box, "lat=51.6:51.4", "give the smaller one first"},
		{Box, "lat=51,4:51,6", "not a number of degrees"},
		{Box, "lat=NaN:1", "not a number"},
		{Box, "lat=0:91", "north latitude 91 is out of range"},
		{Box, "bbox=34,-118.3,34.1,-118.2", "are latitude and longitude swapped?"},
		{Box, "lon=179:181", "put west above east"},
		{Box, "lat=1:2&lat=3:4", "given 2 times"},
		{Box, "lat=1:2&form=-1h", `did you mean "`},
		{Box, "lat=1:2&limit=0", "from 1"},
		{Box, "lat=1:2&limit=5&count", "no limit"},
		{Box, "lat=1:2&count=maybe", "neither true nor false"},
		{Box, "lat=1:2&timeout=5", "such as 500ms"},
		{Box, "lat=1:2&format=xml", "expected one of"},
		{Box, "lat=1:2&cursor=abc", "copy it whole"},
		{Latest, "", "group is missing"},
		{Latest, "group=a&bbox=1,2,3,4", "takes no parameter"},
		{Range, "entity=", "entity is missing"},
		{Recent, "entity=a&n=-1", "from 1"},
	} {
		_, err := parseQuery(t, c.kind, c.text, testNow)
		assert.ErrorIs(t, err, ErrInvalid, c.text)
		assert.ErrorContains(t, err, c.want, c.text)
	}
}

func TestACursorPinsARelativeWindow(t *testing.T) {
	const question = "lat=1:2&from=-15m"
	first, err := parseQuery(t, Box, question, testNow)
	require.NoError(t, err)
	text := cursor{From: first.window.From, To: first.window.To}.text(first.question)

	next, err := parseQuery(t, Box, question+"&limit=5&format=csv&cursor="+text, testNow.Add(time.Hour))
	require.NoError(t, err)
	assert.Equal(t, first.window.From, next.cursor.From)

	_, err = parseQuery(t, Box, "lat=1:2&from=-1h&cursor="+text, testNow)
	assert.ErrorContains(t, err, "another query")
	for cut := 1; cut < len(text); cut++ {
		_, err = parseQuery(t, Box, question+"&cursor="+text[:cut], testNow)
		assert.ErrorIs(t, err, ErrInvalid)
	}
}

func TestDefuse(t *testing.T) {
	for text, want := range map[string]string{
		"=1+1": "'=1+1", "+44 20": "'+44 20", "-x": "'-x", "@SUM(A1)": "'@SUM(A1)", " =1": "' =1", "\t=1": "\t'=1", "＝1": "'＝1",
		"a;=1+1": "a;'=1+1", "a\r\n=1": "a\r\n'=1", "los-angeles": "los-angeles", "a@b": "a@b", "": "",
	} {
		assert.Equal(t, want, defuse(text))
	}
}
