package main

import (
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/geotail/geotail/internal/daemon"
	"github.com/geotail/geotail/internal/status"
	"github.com/geotail/geotail/sinks/resync"
)

func verifyCommand(a *app) *cobra.Command {
	var (
		flags   sweepFlags
		options daemon.VerifyOptions
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Compare the views with their sources; exit 1 if one differs",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.Force && !options.Fix {
				return fmt.Errorf("--force needs --fix")
			}
			equal := true
			err := flags.each(cmd.Context(), a, func(view *daemon.View, sweep resync.Sweep) error {
				options.Sweep = sweep
				result, err := a.opened.Verify(cmd.Context(), view, options)
				if err != nil {
					return err
				}
				if equal = equal && result.Equal(); asJSON {
					return json.NewEncoder(cmd.OutOrStdout()).Encode(verdictOf(view.Name(), result))
				}
				printVerified(cmd.OutOrStdout(), view, result)
				return nil
			})
			if err == nil && !equal {
				return errReported
			}
			return err
		},
	}
	flags.addTo(cmd)
	cmd.Flags().BoolVar(&options.Fix, "fix", false, "mend the differences")
	cmd.Flags().BoolVar(&options.Force, "force", false, "let --fix remove more than a tenth of a view")
	cmd.Flags().DurationVar(&options.Settle, "settle", 20*time.Second, "how long a difference must last, while daemons run, to count")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each view")
	return cmd
}

type verdict struct {
	View       string                       `json:"view"`
	SourceRows int64                        `json:"source_rows"`
	ViewRows   int64                        `json:"view_rows"`
	Missing    int64                        `json:"missing"`
	Extra      int64                        `json:"extra"`
	Different  int64                        `json:"different"`
	Examples   map[string][]json.RawMessage `json:"examples"`
	Equal      bool                         `json:"equal"`
	Refused    string                       `json:"refused,omitempty"`
}

func verdictOf(name string, result daemon.Verified) verdict {
	v := verdict{
		View: name, SourceRows: result.SourceRows, ViewRows: result.ViewRows, Equal: result.Equal(), Refused: result.Refused,
		Missing: result.Missing.Count, Extra: result.Extra.Count, Different: result.Different.Count, Examples: map[string][]json.RawMessage{},
	}
	eachKind(result.Differences, func(kind string, tally resync.Tally) { v.Examples[kind] = tally.Examples })
	return v
}

func eachKind(differences resync.Differences, visit func(kind string, tally resync.Tally)) {
	kinds := [...]string{"missing", "extra", "different"}
	for i, tally := range [...]resync.Tally{differences.Missing, differences.Extra, differences.Different} {
		if tally.Count > 0 {
			visit(kinds[i], tally)
		}
	}
}

func printVerified(out io.Writer, view *daemon.View, result daemon.Verified) {
	if result.Total() == 0 {
		fmt.Fprintf(out, "%s: equal to its source (%d rows)\n", view.Name(), result.ViewRows)
		return
	}
	printDifferences(out, view.Name()+":", result.Differences)
	switch {
	case result.Refused != "":
		fmt.Fprintf(out, "%s: not fixed: %s\n", view.Name(), result.Refused)
	case result.Equal():
		fmt.Fprintf(out, "%s: fixed\n", view.Name())
	case result.Left != nil:
		printDifferences(out, view.Name()+": after the fix (see `geotail dead-letters`), still", *result.Left)
	case view.Record.Incomplete != "":
		fmt.Fprintf(out, "%s: it is known to be incomplete: %s\n", view.Name(), view.Record.Incomplete)
	}
}

func printDifferences(out io.Writer, lead string, d resync.Differences) {
	fmt.Fprintf(out, "%s %d missing, %d extra, %d different\n", lead, d.Missing.Count, d.Extra.Count, d.Different.Count)
	eachKind(d, func(kind string, tally resync.Tally) {
		for _, key := range tally.Examples {
			fmt.Fprintf(out, "  %-9s %s\n", kind, status.Printable(string(key)))
		}
	})
}
