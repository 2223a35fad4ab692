package geo_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/geo"
)

// bisect is the definition of a geohash, in arithmetic that never rounds.
func bisect(p geo.Point, precision int) string {
	value, low, high := [2]float64{p.Lon, p.Lat}, [2]float64{-180, -90}, [2]float64{180, 90}
	text := make([]byte, precision)
	for i := range text {
		digit := 0
		for bit := range 5 {
			axis := (5*i + bit) % 2
			digit *= 2
			if middle := (low[axis] + high[axis]) / 2; value[axis] >= middle {
				low[axis] = middle
				digit++
			} else {
				high[axis] = middle
			}
		}
		text[i] = "0123456789bcdefghjkmnpqrstuvwxyz"[digit]
	}
	return string(text)
}

// degrees favours cell edges and the floats next to them.
func degrees(r *rand.Rand, limit float64) float64 {
	steps := 1 << r.IntN(31)
	edge := float64(r.IntN(steps+1))*2*limit/float64(steps) - limit
	return []float64{edge, math.Nextafter(edge, limit), math.Nextafter(edge, -limit), (2*r.Float64() - 1) * limit}[r.IntN(4)]
}

func point(r *rand.Rand) geo.Point { return geo.Point{Lat: degrees(r, 90), Lon: degrees(r, 180)} }

func box(r *rand.Rand) geo.Box {
	a, b := point(r), point(r)
	return geo.Box{West: a.Lon, South: min(a.Lat, b.Lat), East: b.Lon, North: max(a.Lat, b.Lat)}
}

func corners(b geo.Box) []geo.Point {
	return []geo.Point{{Lat: b.South, Lon: b.West}, {Lat: b.South, Lon: b.East}, {Lat: b.North, Lon: b.West}, {Lat: b.North, Lon: b.East}}
}

func TestValidate(t *testing.T) {
	require.NoError(t, geo.Point{Lat: -90, Lon: 180}.Validate())
	require.ErrorIs(t, geo.Point{Lon: math.NaN()}.Validate(), geo.ErrNotANumber)
	require.ErrorIs(t, geo.Point{Lat: math.Inf(1)}.Validate(), geo.ErrOutOfRange)
	require.EqualError(t, geo.Point{Lat: 90.5}.Validate(), "latitude 90.5 is out of range: it must be from -90 to 90")

	require.NoError(t, geo.World.Validate())
	require.NoError(t, geo.Box{West: 170, East: -170}.Validate())
	require.ErrorContains(t, geo.Box{East: 181}.Validate(), "east longitude 181 is out of range")
	require.ErrorContains(t, geo.Box{North: math.NaN()}.Validate(), "north latitude is not a number")
	require.ErrorContains(t, geo.Box{South: 52, North: 51}.Validate(), "south latitude 52 is above north latitude 51")
}

func TestKnownCells(t *testing.T) {
	require.Equal(t, "u4pruydqqvj", geo.Cell(geo.Point{Lat: 57.64911, Lon: 10.40744}, 11))
	require.Equal(t, "zzzzzzzzzzzz", geo.Cell(geo.Point{Lat: 90, Lon: 180}, 12))
	require.Equal(t, "000000000000", geo.Cell(geo.Point{Lat: -90, Lon: -180}, 12))
	require.EqualValues(t, int64(1)<<60, geo.World.CellCount(12))
}

func TestInvalidInputHasNoCells(t *testing.T) {
	for _, p := range []geo.Point{{Lat: math.NaN()}, {Lon: 181}, {Lat: -91}} {
		require.Empty(t, geo.Cell(p, 5))
		require.False(t, geo.Box{West: 10, South: -90, East: 5, North: 90}.Contains(p))
	}
	for _, precision := range []int{-1, 0, 13} {
		require.Empty(t, geo.Cell(geo.Point{}, precision))
		require.Empty(t, slices.Collect(geo.World.Cells(precision)))
	}
	for _, cell := range []string{"", "a", "GCP", "0123456789bcd"} {
		_, err := geo.CellBox(cell)
		require.Error(t, err)
		require.False(t, geo.World.Touches(cell) || geo.World.Covers(cell))
	}
	require.False(t, geo.Box{South: 1}.Touches("s"))
}

func TestCellFollowsTheDefinition(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	for range 200_000 {
		p, precision := point(r), 1+r.IntN(geo.MaxPrecision)
		cell := geo.Cell(p, precision)
		require.Equal(t, bisect(p, precision), cell, p)
		outline, err := geo.CellBox(cell)
		require.NoError(t, err)
		require.True(t, outline.Contains(p), p)
		require.Equal(t, cell, geo.Cell(geo.Point{Lat: outline.South, Lon: outline.West}, precision))
	}
}

func TestCellIDDoesNotAllocate(t *testing.T) {
	require.Zero(t, testing.AllocsPerRun(10, func() { geo.CellIDOf(geo.Point{Lat: 51.5, Lon: -0.1}, 6) }))
}

func TestBoxAgreesWithItsPoints(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 0))
	for range 30_000 {
		b, precision := box(r), 1+r.IntN(geo.MaxPrecision)
		for _, corner := range corners(b) {
			require.True(t, b.Contains(corner), b)
		}
		for _, p := range append(corners(b), point(r), point(r)) {
			inPart := slices.ContainsFunc(b.Split(), func(part geo.Box) bool {
				return part.West <= p.Lon && p.Lon <= part.East && part.South <= p.Lat && p.Lat <= part.North
			})
			require.Equal(t, inPart, b.Contains(p), "%v %v", b, p)
			if cell := geo.Cell(p, precision); inPart {
				require.True(t, b.Touches(cell), "%v %v", b, p)
			} else {
				require.False(t, b.Covers(cell), "%v %v", b, p)
			}
		}
	}
}

func TestCellsAreExactlyThoseThatHoldAPointOfTheBox(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 0))
	for range 400 {
		b, precision := box(r), 1+r.IntN(2)
		var want []string
		for cell := range geo.World.Cells(precision) {
			outline, err := geo.CellBox(cell)
			require.NoError(t, err)
			// If a cell and a box share any point, they share this one.
			shared := slices.ContainsFunc(b.Split(), func(part geo.Box) bool {
				p := geo.Point{Lat: max(part.South, outline.South), Lon: max(part.West, outline.West)}
				return part.Contains(p) && bisect(p, precision) == cell
			})
			if shared {
				want = append(want, cell)
			}
			whole := slices.ContainsFunc(b.Split(), func(part geo.Box) bool {
				return part.Contains(corners(outline)[0]) && part.Contains(corners(outline)[3])
			})
			require.Equal(t, shared, b.Touches(cell), "%v %s", b, cell)
			require.Equal(t, whole, b.Covers(cell), "%v %s", b, cell)
		}
		slices.Sort(want)
		require.Equal(t, want, slices.Sorted(b.Cells(precision)), b)
		require.EqualValues(t, len(want), b.CellCount(precision), b)
	}
}
