package doctor

import (
	"context"
	"errors"
	"fmt"

	"github.com/geotail/geotail/cdc"
	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/internal/status"
)

// Node is the outcome of the checks that decide whether this node can deliver at all.
type Node struct {
	Findings Findings
	Ring     *cql.Ring
	// Local is nil if no one node can be told to be on this machine.
	Local    *cql.Node
	Settings Settings
	// MayFollow says that cdc_raw can be read, and is not shown to be another node's.
	MayFollow bool
	// Proven is the host id of the node that was seen to write to cdc_raw, if that is the right one.
	Proven string
}

// CheckNode checks the node's settings and the directories. Given the host id that an earlier call
// has Proven, it takes a few small queries; otherwise it may wait some seconds for a probe.
func CheckNode(ctx context.Context, cfg *config.Config, session *cql.Session, proven string) (*Node, error) {
	ring, err := session.Ring(ctx)
	if err != nil {
		return nil, err
	}
	n := &Node{Ring: ring}
	if n.Local, err = session.LocalNode(ctx, ring); err != nil {
		n.Findings.AddError(CheckLocalNode, status.Faulty, err)
	} else if n.Settings, err = ReadSettings(ctx, session, n.Local.ID); cql.Unauthorized(err) {
		n.Findings.Add(CheckGrants, status.Faulty, "cannot check the node's settings without the right to read "+settingsTable,
			"as a superuser, run "+grant("SELECT", settingsTable, cfg))
	} else if err != nil {
		return nil, err
	}
	n.Settings.check(&n.Findings)
	n.Findings.AddError(CheckStateDir, status.Blocking, checkStateDir(cfg.StateDir))
	if n.Findings.Has(CheckCDCEnabled) {
		return n, nil
	}

	survey := cdc.SurveyRaw(cfg.CDCRaw)
	if proven != "" && (n.Local == nil || n.Local.ID == proven) {
		// It may be empty for now: the segment that Cassandra began while it was full is linked late.
		n.Proven, survey.Empty = proven, nil
	}
	if err := errors.Join(survey.Unreadable, survey.Empty, n.checkNotCommitLog(cfg.CDCRaw)); err != nil {
		n.Findings.Add(CheckRawDir, status.Blocking, err.Error(), n.rawDirFix(cfg.CDCRaw))
		return n, nil
	}
	if n.Proven == "" {
		if err := n.checkOwner(ctx, cfg, session, survey); err != nil {
			return nil, err
		}
	}
	if n.MayFollow = !n.Findings.Has(CheckRawOwner); n.MayFollow {
		n.Findings.AddError(CheckRawDelete, status.Blocking, survey.Undeletable)
	}
	if n.Settings.RawLimit() > 0 && survey.Backlog && n.mayBeFull(survey) && n.MayFollow {
		n.Findings.Add(CheckCDCSpace, status.Warning, fmt.Sprintf("cdc_raw is at or near its limit of %s, where Cassandra refuses writes or deletes segments",
			config.Size(n.Settings.RawLimit())), "keep `geotail run` running on this node, which frees it at once")
	}
	return n, nil
}

// CheckOffline checks what it can without Cassandra.
func CheckOffline(cfg *config.Config) (f Findings) {
	survey := cdc.SurveyRaw(cfg.CDCRaw)
	f.AddError(CheckRawDir, status.Blocking, errors.Join(survey.Unreadable, survey.Empty))
	f.AddError(CheckRawDelete, status.Blocking, survey.Undeletable)
	f.AddError(CheckStateDir, status.Blocking, checkStateDir(cfg.StateDir))
	return f
}

func (n *Node) checkNotCommitLog(dir string) error {
	if sameDir(dir, n.Settings["commitlog_directory"]) {
		return fmt.Errorf("cdc_raw %s is the node's commitlog_directory, from which nothing may be deleted", dir)
	}
	return nil
}

// rawDirFix names the node's own directory, if that is not the configured one.
func (n *Node) rawDirFix(configured string) string {
	own := n.Settings.RawDir()
	if own == "" || own == configured || sameDir(own, configured) {
		return ""
	}
	return fmt.Sprintf("this node writes to %s: set cdc_raw to that, or to where it is mounted here", own)
}
