package cdc

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/cdc/commitlog"
	"github.com/geotail/geotail/schema"
)

func hasCDC(table *schema.Table) bool { return table.CDC }

func collect(changes *[]string) func(*commitlog.Change) error {
	return func(c *commitlog.Change) error {
		*changes = append(*changes, fmt.Sprint(c.Table.ID, c.Op, c.PartitionKey, c.Clustering, c.Timestamp))
		return nil
	}
}

// TestRealSegmentsAsTheyGrow appends each of the decoder's segments to cdc_raw in pieces, with a restart after each.
func TestRealSegmentsAsTheyGrow(t *testing.T) {
	catalogs := must(filepath.Glob("commitlog/testdata/*/catalog.json.gz"))
	require.NotEmpty(t, catalogs)
	for _, path := range catalogs {
		dir := filepath.Dir(path)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			var catalog schema.Catalog
			require.NoError(t, json.NewDecoder(must(gzip.NewReader(bytes.NewReader(must(os.ReadFile(path)))))).Decode(&catalog))
			source := must(filepath.Glob(filepath.Join(dir, "*.log")))[0]
			content := must(os.ReadFile(source))

			var want, got []string
			reader, decoder := commitlog.NewReader(bytes.NewReader(content), 0), commitlog.NewDecoder(&catalog, hasCDC)
			reader.Finish()
			for entry, err := reader.Next(); !errors.Is(err, io.EOF); entry, err = reader.Next() {
				require.NoError(t, err)
				require.NoError(t, decoder.Decode(entry.Mutation, collect(&want)))
			}
			require.NotEmpty(t, want)

			b := newBench(t)
			b.tables = catalog.Tables()
			f := &logFile{stem: filepath.Join(b.options.RawDir, strings.TrimSuffix(filepath.Base(source), ".log"))}
			f.file = must(os.Create(f.stem + ".log"))
			defer f.file.Close()
			const pieces = 12
			for piece := 1; piece <= pieces; piece++ {
				f.put(0, content[:len(content)*piece/pieces])
				if piece == pieces {
					f.index(fmt.Sprint(reader.Position().Offset, "\nCOMPLETED"))
				}
				b.open().turn()
				cursor := b.store.Cursor("a", b.catalogs, hasCDC)
				var err error
				for err == nil {
					err = cursor.Next(t.Context(), collect(&got))
				}
				require.ErrorIs(t, err, commitlog.ErrCaughtUp)
				require.NoError(t, cursor.Save(cursor.Position(), nil))
				cursor.Close()
			}
			require.Equal(t, want, got)
			b.turn()
			b.expectRaw()
			b.expectGaps("a")
			require.Empty(t, b.kept())
		})
	}
}

func TestRealEncryptedSegmentIsRefusedAndKept(t *testing.T) {
	source := must(filepath.Glob("commitlog/testdata/*-encrypted/*.log"))[0]
	b := newBench(t)
	f := &logFile{stem: filepath.Join(b.options.RawDir, strings.TrimSuffix(filepath.Base(source), ".log"))}
	require.NoError(t, os.WriteFile(f.stem+".log", must(os.ReadFile(source)), 0o600))
	b.open().expect("a")
	require.Contains(t, b.store.Stats().Problem, "transparent_data_encryption_options")
	f.index("100\nCOMPLETED")
	b.expect("a")
	b.expectGaps("a", CauseUnsupported)
	require.Equal(t, must(os.ReadFile(source)), must(os.ReadFile(b.store.Stats().SetAside[0])))
}
