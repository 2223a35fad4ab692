package doctor

import (
	"encoding/json"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"

	"github.com/geotail/geotail/config"
)

const (
	proofFile    = "node.json"
	proofVersion = 1
)

// proof records in state_dir whose cdc_raw this is, so that a later start can free it with no connection.
type proof struct {
	Version int    `json:"version"`
	HostID  string `json:"host_id"`
	CDCRaw  string `json:"cdc_raw"`
	// Inode tells apart two volumes that were mounted at one path.
	Inode uint64 `json:"inode"`
}

func proofFor(cfg *config.Config, hostID string) proof {
	p := proof{Version: proofVersion, HostID: hostID, CDCRaw: cfg.CDCRaw}
	if info, err := os.Stat(cfg.CDCRaw); err == nil {
		p.Inode = info.Sys().(*syscall.Stat_t).Ino
	}
	return p
}

// LoadProof returns the host id that SaveProof recorded for the configured cdc_raw. It returns ""
// for a record that is missing, damaged or another directory's, which only costs a new probe.
func LoadProof(cfg *config.Config) string {
	var saved proof
	data, err := os.ReadFile(filepath.Join(cfg.StateDir, proofFile))
	if err != nil || json.Unmarshal(data, &saved) != nil || saved != proofFor(cfg, saved.HostID) {
		return ""
	}
	return saved.HostID
}

// SaveProof records that the node with this host id writes to the configured cdc_raw.
func SaveProof(cfg *config.Config, hostID string) error {
	data, err := json.Marshal(proofFor(cfg, hostID))
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(cfg.StateDir, proofFile), data, 0o600, renameio.WithTempDir(cfg.StateDir))
}
