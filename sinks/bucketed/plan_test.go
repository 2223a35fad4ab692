package bucketed

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/geotail/geotail/schema"
	"github.com/geotail/geotail/sinks"
)

func everyWidth(width int64) Rule {
	return Rule{From: -endOfTime, To: endOfTime, Width: width, Shards: 1, Stage: Settled}
}

func randomLayout(random *rand.Rand) layout {
	l := layout{shared: Rules{Rules: []Rule{everyWidth(100), {From: random.Int64N(300), To: endOfTime, Width: 70, Shards: 1, Stage: InForce}}}}
	stages := []Stage{Announced, InForce, Copying, Checking, Switched, Retiring, Discarding, Settled}
	for i := range random.Int32N(5) {
		from := random.Int64N(600) - 300
		rule := Rule{From: from, To: from + 2 + random.Int64N(200), Shard: 1 + 3*i, Shards: 1 + random.Int32N(3), Stage: stages[random.IntN(len(stages))]}
		rule.Cuts = []int64{from + 1, from + 2 + random.Int64N(rule.To-from-1)}
		l.own.Rules = append(l.own.Rules, rule)
	}
	return l
}

func TestPiecesTileTimeAndHoldWhatIsWritten(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		l := randomLayout(random)
		for from := l.piece(-400, forReaders).from; from < 600; {
			at := l.piece(from, forReaders)
			require.Equal(t, from, at.from, "%+v", l)
			for ; from <= at.to; from++ {
				hash := random.Uint64()
				in := at.holding("key", hash)
				if l.piece(from, forReaders) != at || !slices.Contains(l.written(nil, "key", from, hash), in) || !l.accountsFor(in, from, hash) {
					t.Fatalf("at %d in %+v", from, l)
				}
			}
		}
	}
}

// Two stages are in use at once, so a reader in either must find what a writer in the other wrote.
func TestNeighbouringStagesAgree(t *testing.T) {
	in := func(stage Stage) layout {
		return layout{shared: Rules{Rules: []Rule{everyWidth(100)}}, own: Rules{Rules: []Rule{{To: 99, Cuts: []int64{50}, Shard: 1, Shards: 1, Stage: stage}}}}
	}
	for _, step := range [][2]Stage{
		{Announced, InForce}, {InForce, Settled}, {Announced, Discarding}, {Copying, Checking}, {Checking, Switched},
		{Checking, Discarding}, {Switched, Copying}, {Switched, Retiring}, {Retiring, Settled},
	} {
		for i := range step {
			writer, reader := in(step[i]), in(step[1-i])
			assert.Contains(t, writer.written(nil, "key", 60, 0), reader.piece(60, forReaders).holding("key", 0), step)
		}
	}
	settled := in(Settled)
	assert.Equal(t, []partition{{"key", 50, 1}}, settled.written(nil, "key", 60, 0))
}

func TestParseRules(t *testing.T) {
	for text, message := range map[string]string{
		`{"format": 2}`: "upgrade geotail", `{`: "damaged", `{"format": 1, "rules": [{"shards": 0}]}`: "damaged",
		`{"format": 1, "rules": [{"shards": 1, "cuts": [2, 1]}]}`: "damaged",
	} {
		_, err := parseRules([]byte(text))
		assert.ErrorContains(t, err, message)
	}
}

func TestSamplesAddUpToTheSize(t *testing.T) {
	random, s := rand.New(rand.NewPCG(2, 2)), sizes{grain: 1000}
	for _, rowBytes := range []int64{40, 900, 5000} {
		var samples []sample
		for range 50_000 {
			samples = s.draw(samples, &sinks.Row{}, random.Uint64(), rowBytes)
		}
		assert.InEpsilon(t, 50_000*rowBytes, int64(len(samples))*samples[0].bytes, 0.06)
	}
}

func TestCuts(t *testing.T) {
	p := planner{target: 400}
	var samples []sample
	for _, millis := range []int64{1, 2, 3, 4, 5, 6, 7, 7, 7, 7, 9} {
		samples = append(samples, sample{millis: millis, bytes: 100})
	}
	assert.Equal(t, []int64{4, 7, 8}, p.cuts(samples, 0, sinks.Span{To: 99}, 0), "a crowded millisecond is alone")
	assert.Equal(t, []int64{4, 7, 8, 38, 68, 98}, p.cuts(samples, 10, sinks.Span{To: 99}, 0), "one still written is cut ahead")
}

func TestSharedWidth(t *testing.T) {
	const target = 10 << 20
	hour := sinks.Span{To: time.Hour.Milliseconds()}
	// written draws the samples of keys that each write some targets' worth in the hour.
	written := func(first, keys int, targets float64) (samples []sample) {
		random := rand.New(rand.NewPCG(3, 3))
		for range int(float64(keys) * targets * samplesPerTarget) {
			samples = append(samples, sample{key: string(rune(first + random.IntN(keys))), millis: 1, bytes: target / samplesPerTarget})
		}
		return samples
	}
	p := planner{Table: &Table{store: store{shape: &sinks.Shape{Source: &sinks.Source{Table: &schema.Table{}}}}}, target: target}
	assert.Equal(t, 10*time.Minute, p.sharedWidth(written(0, 1000, 5), hour, time.Hour))
	assert.Equal(t, time.Hour, p.sharedWidth(written(0, 1000, 0.9), hour, time.Hour))
	assert.Equal(t, 4*time.Hour, p.sharedWidth(written(0, 1000, 0.01), hour, time.Hour))
	assert.Equal(t, time.Hour, p.sharedWidth(append(written(0, 1000, 0.9), written(1000, 200, 20)...), hour, time.Hour), "hot keys do not narrow the rest")
	assert.Equal(t, time.Hour, p.sharedWidth(written(0, 1000, 5), sinks.Span{From: 2, To: hour.To}, time.Hour), "nor does a backfill")
}
