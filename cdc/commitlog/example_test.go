package commitlog_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/geotail/geotail/cdc/commitlog"
	"github.com/geotail/geotail/schema"
)

// This prints the changes to one table in a finished segment. To follow a segment that is
// still being written, leave out Finish, and wait a moment whenever Next returns ErrCaughtUp.
func Example() {
	const dir = "../../examples/segment"
	text, err := os.ReadFile(dir + "/catalog.json") // from `geotail schema export`
	check(err)
	var catalog schema.Catalog
	check(json.Unmarshal(text, &catalog))
	decoder := commitlog.NewDecoder(&catalog, func(t *schema.Table) bool { return t.String() == "fleet.telemetry" })

	paths, err := filepath.Glob(dir + "/CommitLog-*.log")
	check(err)
	file, err := os.Open(paths[0])
	check(err)
	defer file.Close()
	_, segment, _ := commitlog.ParseFileName(filepath.Base(paths[0]))
	reader := commitlog.NewReader(file, segment)
	reader.Finish()

	for {
		entry, err := reader.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		check(err) // after a *CorruptError, calling Next again would go on past the damage
		check(decoder.Decode(entry.Mutation, func(c *commitlog.Change) error {
			fmt.Print(c.Op, " at ", c.Timestamp)
			for _, cell := range c.Cells {
				value, err := schema.AppendJSON(nil, cell.Column.Type, cell.Value)
				if err != nil {
					return err
				}
				fmt.Printf(" %s=%s", cell.Column.Name, value)
			}
			fmt.Println()
			return nil
		}))
	}
	// Output:
	// insert at 1714568400000000 lat=51.5074 lon=-0.1278 speed=31
	// insert at 1714568430000000 lat=51.5081 lon=-0.1246 speed=28
	// update at 1714568440000000 lat=51.5075 speed=null
	// delete at 1714568450000000
	// delete_range at 1714568460000000
	// delete_partition at 1714568470000000
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
