package daemon

import (
	"github.com/geotail/geotail/sinks"
	"github.com/geotail/geotail/sinks/elastic"
	"github.com/geotail/geotail/sinks/geohash"
	"github.com/geotail/geotail/sinks/history"
	"github.com/geotail/geotail/sinks/latest"
	"github.com/geotail/geotail/sinks/resync"
)

// kinds builds each kind of view, by its name in the config file.
var kinds = map[string]func(*resync.Env) (sinks.View, error){
	"elasticsearch": elastic.New,
	"geohash":       geohash.New,
	"history":       history.New,
	"latest":        latest.New,
}
