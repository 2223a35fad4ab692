package config

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const day = 24 * time.Hour

// Duration is a length of time in Go's syntax, with days (d) and weeks (w) besides. It is never negative.
type Duration time.Duration

var (
	durationTerm = regexp.MustCompile(`^([0-9.]+) *([a-zA-Zµμ]+) *`)
	hoursPerUnit = map[string]time.Duration{"d": 24, "w": 7 * 24}
)

// ParseDuration reads text such as 500ms, 1h30m or 30d.
func ParseDuration(text string) (time.Duration, error) {
	if text == "0" {
		return 0, nil
	}
	invalid := fmt.Errorf("%q is not a duration: expected a number with ms, s, m, h, d or w, such as 30d", text)
	var total time.Duration
	for rest := text; ; {
		term := durationTerm.FindStringSubmatch(rest)
		if term == nil {
			return 0, invalid
		}
		if term[2] == "M" {
			return 0, fmt.Errorf("%q could mean minutes or months: write m for minutes, or count days, as in 30d", text)
		}
		unit, scale := strings.ToLower(term[2]), time.Duration(1)
		if hours, ok := hoursPerUnit[unit]; ok {
			unit, scale = "h", hours
		}
		length, err := time.ParseDuration(term[1] + unit)
		if err != nil {
			return 0, invalid
		}
		if length > (math.MaxInt64-total)/scale {
			return 0, fmt.Errorf("%q is too long: the limit is 292 years", text)
		}
		total += length * scale
		if rest = rest[len(term[0]):]; rest == "" {
			return total, nil
		}
	}
}

// UnmarshalText is ParseDuration.
func (d *Duration) UnmarshalText(text []byte) error {
	length, err := ParseDuration(string(text))
	if err == nil {
		*d = Duration(length)
	}
	return err
}

// Std returns the duration as the standard library's type.
func (d Duration) Std() time.Duration { return time.Duration(d) }

func (d Duration) String() string {
	if d > 0 && d.Std()%day == 0 {
		return fmt.Sprintf("%dd", int64(d.Std()/day))
	}
	return d.Std().String()
}

// Size is a number of bytes, written with a unit such as 20GiB.
type Size int64

// A comma, or no unit, would be read as a size that the writer did not mean.
var sizeSyntax = regexp.MustCompile(`^(0|[0-9.]+ *[a-zA-Z]+)$`)

// UnmarshalText reads binary (GiB) and decimal (GB) units, in any letter case.
func (s *Size) UnmarshalText(text []byte) error {
	size, err := humanize.ParseBytes(string(text))
	if err != nil || size > math.MaxInt64 || !sizeSyntax.Match(text) {
		return fmt.Errorf("%q is not a size: expected a number with a unit, such as 500MiB or 1.5GiB", text)
	}
	*s = Size(size)
	return nil
}

func (s Size) String() string { return humanize.IBytes(uint64(s)) }
