package deliver

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/geotail/geotail/cdc/commitlog"
)

func TestTimelineBracketsAPosition(t *testing.T) {
	at := func(offset int64) commitlog.Position { return commitlog.Position{Segment: 1, Offset: offset} }
	second := func(n int64) time.Time { return time.Unix(n, 0) }
	timeline := &Timeline{samples: []sample{{at(100), second(1), second(3)}, {at(200), second(4), second(6)}}}
	for offset, want := range map[int64][2]time.Time{
		50:  {{}, second(1)},
		100: {second(3).Add(-MarkerDelay), second(4)},
		150: {second(3).Add(-MarkerDelay), second(4)},
		200: {second(6).Add(-MarkerDelay), {}},
	} {
		through, beyond := timeline.around(at(offset))
		assert.Equal(t, want, [2]time.Time{through, beyond}, "offset %d", offset)
	}
}
