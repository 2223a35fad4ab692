package sinks

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestInOrderVisitsAPrefixWhateverFails(t *testing.T) {
	const fetches, each, ahead = 40, 700, 4
	broken := errors.New("broken")
	for _, failing := range []string{"", "plan", "fetch", "visit"} {
		var started, visited atomic.Int64
		plan := func(_ context.Context, start func(Fetch) error) error {
			for i := range int64(fetches) {
				if failing == "plan" && i == 20 {
					return broken
				}
				err := start(func(_ context.Context, visit func(Row) error) error {
					started.Add(1)
					for at := i * each; at < (i+1)*each; at++ {
						if failing == "fetch" && at == 20*each+300 {
							return broken
						}
						if err := visit(Row{Millis: at}); err != nil {
							return err
						}
					}
					return nil
				})
				if err != nil {
					return err
				}
			}
			return nil
		}
		err := InOrder(t.Context(), ahead, plan, func(row Row) error {
			require.Equal(t, visited.Add(1)-1, row.Millis)
			require.LessOrEqual(t, started.Load(), row.Millis/each+ahead)
			if failing == "visit" && row.Millis == 20*each {
				return broken
			}
			return nil
		})
		if failing == "" {
			require.NoError(t, err)
			require.EqualValues(t, fetches*each, visited.Load())
		} else {
			require.ErrorIs(t, err, broken, failing)
			require.EqualValues(t, 20, visited.Load()/each, failing)
		}
	}
}
