package daemon

import (
	"github.com/geotail/geotail/cdc"
	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/status"
)

func logFigures(stats cdc.Stats) status.LogFigures {
	figures := status.LogFigures{
		Log:   status.Log{StoreBytes: stats.Bytes, BudgetBytes: stats.Budget, CDCRawBytes: stats.RawBytes, Problem: stats.Problem},
		Views: map[string]status.Progress{},
	}
	for _, cursor := range stats.Cursors {
		progress := status.Progress{BacklogBytes: cursor.BacklogBytes, Position: cursor.Saved.String(), Gaps: []status.Gap{}}
		for _, gap := range cursor.Gaps {
			progress.Gaps = append(progress.Gaps, status.Gap{Cause: gap.Cause, Detail: gap.Detail, Time: gap.Time})
		}
		figures.Views[cursor.Name] = progress
	}
	return figures
}

// Report returns this node's last report. If its daemon has stopped, the figures of the log are those of now.
func Report(cfg *config.Config) (status.Report, error) {
	report, err := status.LoadReport(cfg.StateDir)
	if err != nil || report.State != status.Stopped {
		return report, err
	}
	stats, err := cdc.Inspect(cfg.CDCRaw, cfg.StateDir)
	if err != nil {
		return report, err
	}
	figures := logFigures(stats)
	report.Log.StoreBytes, report.Log.CDCRawBytes = figures.StoreBytes, figures.CDCRawBytes
	for i, view := range report.Views {
		if progress, known := figures.Views[view.Name]; known {
			report.Views[i].Progress = progress
		}
	}
	return report, nil
}
