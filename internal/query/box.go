package query

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/geotail/geotail/geo"
	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
)

func parseBox(bbox, lat, lon string) (geo.Box, error) {
	box := geo.World
	switch {
	case bbox != "" && lat+lon != "":
		return box, errors.New("give either bbox, or lat and lon, but not both")
	case bbox+lat+lon == "":
		return box, errors.New("the box is missing: give bbox as WEST,SOUTH,EAST,NORTH, or lat as MIN:MAX, or lon, or both (bbox -180,-90,180,90 is the whole world)")
	}
	err := errors.Join(
		parseDegrees("bbox", bbox, ",", "WEST,SOUTH,EAST,NORTH, such as -0.2,51.4,0.1,51.6", &box.West, &box.South, &box.East, &box.North),
		parseDegrees("lat", lat, ":", "MIN:MAX, such as 51.4:51.6", &box.South, &box.North),
		parseDegrees("lon", lon, ":", "WEST:EAST, such as -0.2:0.1", &box.West, &box.East))
	if err != nil {
		return box, err
	}
	err = box.Validate()
	if swapped := (geo.Box{West: box.South, South: box.West, East: box.North, North: box.East}); errors.Is(err, geo.ErrOutOfRange) {
		switch {
		case swapped.Validate() == nil:
			err = fmt.Errorf("%w; are latitude and longitude swapped? bbox is WEST,SOUTH,EAST,NORTH", err)
		case math.Abs(box.West) > geo.World.East || math.Abs(box.East) > geo.World.East:
			err = fmt.Errorf("%w; to cross the antimeridian, put west above east, as in 179:-179", err)
		}
	}
	return box, err
}

// parseDegrees also takes what gets pasted: a JSON array, spaces, and the minus sign of typeset text.
func parseDegrees(name, text, separator, form string, edges ...*float64) error {
	if text == "" {
		return nil
	}
	parts := strings.Split(strings.Trim(strings.ReplaceAll(text, "−", "-"), "[]() \t\r\n"), separator)
	if len(parts) != len(edges) {
		return fmt.Errorf("%s: %.80q is not %s", name, text, form)
	}
	for i, part := range parts {
		var err error
		if *edges[i], err = strconv.ParseFloat(strings.TrimSpace(part), 64); err != nil {
			return fmt.Errorf("%s: %.40q is not a number of degrees; write %s", name, part, form)
		}
	}
	return nil
}

// swapWarning speaks up for a box that goes the long way round the globe, which
// is valid, but more often a narrow box with its sides swapped.
func swapWarning(box geo.Box) []string {
	if box.West <= box.East || box.West-box.East >= geo.World.East {
		return nil
	}
	return []string{fmt.Sprintf("west (%v) is above east (%v), so the box crosses the antimeridian and spans %.0f degrees of longitude: are they swapped?",
		box.West, box.East, 2*geo.World.East-box.West+box.East)}
}

// asStored rounds the edges as CQL rounds a literal for a float column, so that
// a row written at 51.4 is on an edge typed as 51.4.
func asStored(box geo.Box, source *sinks.Source) geo.Box {
	if source.Lat.Type.Kind == schema.Float {
		box.South, box.North = float64(float32(box.South)), float64(float32(box.North))
	}
	if source.Lon.Type.Kind == schema.Float {
		box.West, box.East = float64(float32(box.West)), float64(float32(box.East))
	}
	return box
}
