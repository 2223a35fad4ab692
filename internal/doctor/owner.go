package doctor

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/geotail/geotail/cdc"
	"github.com/geotail/geotail/cdc/commitlog"
	"github.com/geotail/geotail/config"
	"github.com/geotail/geotail/internal/cql"
	"github.com/geotail/geotail/internal/status"
)

// A probe waits this much longer than the log's settings call for: more where the path is the
// node's own, since a stalled disk is then likelier than a wrong mount, and less for what looks like copies.
const (
	patience        = 3 * time.Second
	ownPathPatience = 15 * time.Second
	copyPatience    = 500 * time.Millisecond
	probePoll       = 20 * time.Millisecond
)

// checkOwner finds out who writes to dir. Paths cannot tell: in containers all nodes have the same one.
func (n *Node) checkOwner(ctx context.Context, cfg *config.Config, session *cql.Session, survey cdc.RawSurvey) error {
	dir := cfg.CDCRaw
	ownPath := sameDir(dir, n.Settings.RawDir())
	if n.mayBeFull(survey) && (ownPath || !exists(n.Settings.RawDir())) {
		// Cassandra links no new segment into a full cdc_raw, so a probe might never show, and the
		// application's writes cannot wait for it. A later check decides.
		return nil
	}
	candidates, wait := n.Ring.Nodes(), n.Settings.delay()+patience
	if n.Local != nil {
		candidates = []*cql.Node{n.Local}
	}
	live := holdsLiveSegment(dir, cfg.StateDir)
	switch {
	case !live:
		wait = n.Settings.delay() + copyPatience
	case ownPath:
		wait = n.Settings.delay() + ownPathPatience
	}
	writer, err := probe(ctx, dir, session, candidates, wait)
	if _, unreadable := errors.AsType[*commitlog.UnsupportedError](err); unreadable {
		if !n.Findings.Has(CheckEncryption) {
			n.Findings.AddError(CheckRawDir, status.Blocking, err)
		}
		return nil
	}
	if err != nil {
		return err
	}
	if writer != nil {
		n.Proven = writer.ID
		return nil
	}
	if !live {
		n.Findings.Add(CheckRawCopy, status.Blocking, fmt.Sprintf("cdc_raw %s holds only copies of segments: they are delivered, but no new write reaches it", dir),
			cmp.Or(n.rawDirFix(dir), "mount this node's own cdc_raw_directory there"))
		return nil
	}

	what := fmt.Sprintf("cdc_raw %s is not this node's: a write to the node did not show there, so it is another node's", dir)
	others := slices.DeleteFunc(slices.Clone(n.Ring.Nodes()), func(other *cql.Node) bool { return slices.Contains(candidates, other) })
	if writer, _ = probe(ctx, dir, session, others, patience); writer != nil {
		what = fmt.Sprintf("cdc_raw %s is not this node's: it belongs to node %s, and this one is %s", dir, writer.Address, n.Local.Address)
	}
	n.Findings.Add(CheckRawOwner, status.Blocking, what,
		cmp.Or(n.rawDirFix(dir), "mount this node's own cdc_raw_directory there, or name the directory's node in cassandra.hosts"))
	return nil
}

func (n *Node) mayBeFull(survey cdc.RawSurvey) bool {
	if n.Settings.RawLimit() == 0 {
		return survey.Backlog
	}
	return survey.Bytes+n.Settings.segmentSize() > n.Settings.RawLimit()
}

// probe has each node write something of its own to its commit log, and returns the one whose write
// shows in dir. A node logs each statement that it prepares, so this needs no table and no grant.
func probe(ctx context.Context, dir string, session *cql.Session, nodes []*cql.Node, wait time.Duration) (*cql.Node, error) {
	if len(nodes) == 0 {
		return nil, nil
	}
	watch, err := cdc.NewWatch(dir)
	if err != nil {
		return nil, err
	}
	defer watch.Close()
	needles := make([][]byte, len(nodes))
	for i, node := range nodes {
		needles[i] = []byte("geotail_probe_" + strings.ToLower(rand.Text()))
		query := cql.Query{Text: fmt.Sprintf("SELECT key AS %s FROM system.local", needles[i]), Consistency: cql.LocalOne, Host: node.ID}
		// Among several, one that is down must not hide the writer.
		if err := session.Exec(ctx, query); err != nil && len(nodes) == 1 {
			return nil, fmt.Errorf("probe node %s: %w", node.Address, err)
		}
	}
	for deadline := time.Now().Add(wait); ; {
		last := time.Now().After(deadline)
		switch found, err := watch.Find(needles); {
		case found >= 0:
			return nodes[found], nil
		case err != nil || last:
			return nil, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(probePoll):
		}
	}
}
