package main

import (
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/geotail/geotail/internal/query"
	"github.com/geotail/geotail/internal/status"
)

var queryHelp = map[query.Kind]struct{ short, example string }{
	query.Box: {"Print the rows in a box, from a geohash or elasticsearch view", `
  geotail query box --bbox -0.2,51.4,0.1,51.6 --from -15m
  geotail query box --lat 51.4:51.6 --count`},
	query.Latest: {"Print each entity of a group, with the age of its newest row", `
  geotail query latest --group london`},
	query.Recent: {"Print an entity's newest rows, newest first", `
  geotail query recent --entity 8f14e45f-ceea-467f-a0e6-5c1f7d3b2a90 -n 200`},
	query.Range: {"Print an entity's rows between two times, oldest first", `
  geotail query range --entity 8f14e45f-ceea-467f-a0e6-5c1f7d3b2a90 --from 2026-03-01 --to 2026-04-01 --format csv`},
}

func queryCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "query", Short: "Read the views", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }, // so that Args refuses an unknown kind
	}
	for _, kind := range query.Kinds {
		cmd.AddCommand(queryKindCommand(a, kind))
	}
	return cmd
}

// parameterFlag collects a flag as the URL's parameter of the same name would be.
type parameterFlag struct {
	query.Parameter
	values url.Values
}

func (parameterFlag) String() string { return "" }

func (f parameterFlag) Set(text string) error {
	f.values.Add(f.Name, text)
	return nil
}

func (f parameterFlag) Type() string {
	if f.Switch {
		return "bool"
	}
	return "string"
}

func queryKindCommand(a *app, kind query.Kind) *cobra.Command {
	values := url.Values{}
	cmd := &cobra.Command{
		Use: string(kind), Short: queryHelp[kind].short, Example: strings.TrimPrefix(queryHelp[kind].example, "\n"), Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			request, err := query.Parse(kind, values, time.Now())
			if err != nil {
				return err
			}
			return runQuery(a, cmd, request)
		},
	}
	cmd.Flags().SortFlags = false
	for _, parameter := range kind.Parameters() {
		var shorthand string
		if len(parameter.Name) == 1 {
			shorthand = parameter.Name
		}
		if flag := cmd.Flags().VarPF(parameterFlag{parameter, values}, parameter.Name, shorthand, parameter.Usage); parameter.Switch {
			flag.NoOptDefVal = "true"
		}
	}
	return cmd
}

func runQuery(a *app, cmd *cobra.Command, request *query.Request) error {
	if request.Format == "" {
		if request.Format = query.JSONLines; isTerminal(os.Stdout) {
			request.Format = query.Table
		}
	}
	site, err := a.site(cmd.Context())
	if err != nil {
		return err
	}
	target, err := request.Choose(site.Targets(cmd.Context()))
	if err != nil {
		return err
	}
	summary, err := request.Run(cmd.Context(), target, cmd.OutOrStdout())
	if summary == nil {
		return err
	}
	printSummary(cmd.ErrOrStderr(), summary)
	if err == nil && summary.Partial {
		return errReported
	}
	return err
}

func printSummary(w io.Writer, summary *query.Summary) {
	if e := summary.Explain; e != nil {
		fmt.Fprintf(w, "view %s: %d rows of %d read, in %.1f ms\n", summary.View, summary.Count, e.RowsRead, e.Milliseconds)
		var cells []string
		for _, cell := range e.Cells {
			cells = append(cells, cell.Geohash)
		}
		printList(w, "cells", len(cells), cells, " ")
		printList(w, "indices", len(e.Indices), e.Indices, " ")
		printList(w, "partitions", e.PartitionCount, e.Partitions, "\n  ")
	}
	for _, warning := range summary.Warnings {
		fmt.Fprintln(w, "geotail: warning:", status.Printable(warning))
	}
	switch {
	case summary.Partial:
		fmt.Fprintf(w, "geotail: the answer is partial, with %d rows: for the rest, repeat the query with --cursor %s\n", summary.Count, summary.Cursor)
	case summary.Cursor != "":
		fmt.Fprintf(w, "geotail: stopped at the limit: for more rows, repeat the query with --cursor %s\n", summary.Cursor)
	}
}

func printList(w io.Writer, name string, count int, first []string, separator string) {
	if count == 0 {
		return
	}
	fmt.Fprintf(w, "%s (%d):", name, count)
	for _, item := range first {
		fmt.Fprint(w, separator, status.Printable(item))
	}
	if count > len(first) {
		fmt.Fprint(w, separator, "...")
	}
	fmt.Fprintln(w)
}
