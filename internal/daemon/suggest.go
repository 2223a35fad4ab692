package daemon

import (
	"context"
	"fmt"
	"os"

	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/doctor"
	"github.com/geotail/geotail/internal/suggest"
)

// Suggest returns a config file for one table, with the site's settings. Its views are known to build.
func (s *Site) Suggest(ctx context.Context, table config.TableName) ([]byte, error) {
	sources, err := suggest.Sources(ctx, s.Session, s.Catalogs.Current(), table, len(s.Config.Elasticsearch.Addresses) > 0)
	if err != nil {
		return nil, err
	}
	parsed, err := config.Parse([]byte(sources), "")
	if err != nil {
		return nil, err
	}
	declared, err := Declare(parsed)
	if err != nil {
		return nil, err
	}
	for _, d := range declared {
		if _, err := s.withoutRecord(d); err != nil {
			return nil, err
		}
	}
	settings := *s.Config
	if settings.CDCRaw == config.Default().CDCRaw {
		if own := s.ownRawDir(ctx); own != "" {
			settings.CDCRaw = own
		}
	}
	text, err := settings.Settings()
	return fmt.Appendf(nil, "# Written by `geotail config suggest`. Look it over, then run `geotail doctor`.\n%s%s", text, sources), err
}

// ownRawDir returns the local node's cdc_raw, if it will say and the path holds here. doctor reports the rest.
func (s *Site) ownRawDir(ctx context.Context) string {
	ring, err := s.Session.Ring(ctx)
	if err != nil {
		return ""
	}
	local, err := s.Session.LocalNode(ctx, ring)
	if err != nil {
		return ""
	}
	settings, _ := doctor.ReadSettings(ctx, s.Session, local.ID)
	if _, err := os.Stat(settings.RawDir()); err != nil {
		return ""
	}
	return settings.RawDir()
}
