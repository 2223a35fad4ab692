package partitions

import (
	"cmp"
	"maps"
	"slices"

	"github.com/geotail/geotail/internal/status"
)

// Log averages what the live daemons saw of a source, each by its number of changes. It returns nil if none saw any.
func Log(cluster status.Cluster, source string) *status.WritesReport {
	var reports []*status.WritesReport
	var all status.WritesReport
	for _, node := range cluster.Nodes {
		if !node.Live {
			continue
		}
		for _, view := range node.Report.Views {
			if view.Source == source && view.Writes != nil {
				reports, all.Changes = append(reports, view.Writes), all.Changes+view.Writes.Changes
			}
		}
	}
	if all.Changes == 0 {
		return nil
	}
	shares := map[string]float64{}
	for _, report := range reports {
		weight := float64(report.Changes) / float64(all.Changes)
		all.Gini += weight * report.Gini
		all.TombstoneShare += weight * report.TombstoneShare
		all.HottestShare = max(all.HottestShare, weight*report.HottestShare)
		for _, entity := range report.Hottest {
			shares[entity.Key] += weight * entity.Share
		}
	}
	for _, key := range slices.Sorted(maps.Keys(shares)) {
		all.Hottest, all.HottestShare = append(all.Hottest, status.HotEntity{Key: key, Share: shares[key]}), max(all.HottestShare, shares[key])
	}
	slices.SortStableFunc(all.Hottest, func(a, b status.HotEntity) int { return cmp.Compare(b.Share, a.Share) })
	return &all
}
