package schema

import (
	"cmp"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/geotail/geotail/schema/vint"
)

const (
	epochDate     = 1 << 31 // the date value of 1970-01-01
	secondsPerDay = 86_400
)

func appendTimestamp(dst []byte, millis int64) []byte {
	t := time.UnixMilli(millis).UTC()
	hour, minute, second := t.Clock()
	dst = appendClock(append(appendDay(dst, t), ' '), hour, minute, second)
	return append(appendPadded(dst, t.Nanosecond()/1e6, 3), 'Z')
}

func appendDate(dst []byte, days int64) []byte {
	return appendDay(dst, time.Unix(days*secondsPerDay, 0).UTC())
}

func appendTime(dst []byte, nanos int64) []byte {
	seconds := int(nanos / 1e9)
	return appendPadded(appendClock(dst, seconds/3600, seconds/60%60, seconds%60), int(nanos%1e9), 9)
}

func appendDay(dst []byte, t time.Time) []byte {
	year, month, day := t.Date()
	if year > 9999 {
		dst = append(dst, '+')
	}
	dst = append(appendPadded(dst, year, 4), '-')
	dst = append(appendPadded(dst, int(month), 2), '-')
	return appendPadded(dst, day, 2)
}

func appendClock(dst []byte, hour, minute, second int) []byte {
	dst = append(appendPadded(dst, hour, 2), ':')
	dst = append(appendPadded(dst, minute, 2), ':')
	return append(appendPadded(dst, second, 2), '.')
}

func appendPadded(dst []byte, n, width int) []byte {
	if n < 0 {
		dst, n = append(dst, '-'), -n
	}
	var digits [20]byte
	i := len(digits)
	for ; n > 0 || len(digits)-i < width; n /= 10 {
		i--
		digits[i] = byte('0' + n%10)
	}
	return append(dst, digits[i:]...)
}

// The patterns take years past 9999, which time.Parse does not, and which a timestamp
// written in the wrong unit soon has.
var (
	timestampPattern = regexp.MustCompile(`(?i)^([+-]?\d{4,9})[-/](\d\d?)[-/](\d\d?)(?:[T ] *([\d:.,]+))? ?(?:Z|UTC|GMT)?(?:([+-])(\d\d):?([0-5]\d)?)?$`)
	timePattern      = regexp.MustCompile(`^([01]?\d|2[0-3])(?::([0-5]\d)(?::([0-5]\d)(?:[.,](\d{1,9}))?)?)?$`)

	errTimestamp = errors.New("write it year first, like 2024-05-01T13:00:00Z, or as milliseconds since 1970")
	errDate      = errors.New("write it year first, like 2024-05-01")
	errTime      = errors.New("write it like 13:30:00 or 13:30:00.250")
	errDuration  = errors.New("write it like 1h30m, with the units y, mo, w, d, h, m, s, ms, us and ns")
)

// digitsValue reads digits that a pattern has matched. An absent group is 0.
func digitsValue(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// parseInstant reads a day with an optional time and zone. With no zone it is UTC.
func parseInstant(text string) (time.Time, bool) {
	m := timestampPattern.FindStringSubmatch(text)
	if m == nil {
		return time.Time{}, false
	}
	month := time.Month(digitsValue(m[2]))
	day := time.Date(digitsValue(m[1]), month, digitsValue(m[3]), 0, 0, 0, 0, time.UTC)
	clock, err := parseTime(cmp.Or(m[4], "0"))
	zone := time.Duration(digitsValue(m[6]))*time.Hour + time.Duration(digitsValue(m[7]))*time.Minute
	if m[5] == "-" {
		zone = -zone
	}
	return day.Add(time.Duration(clock) - zone), err == nil && day.Month() == month && zone.Abs() <= 18*time.Hour
}

func parseTimestamp(text string) (int64, error) {
	if millis, err := strconv.ParseInt(text, 10, 64); err == nil {
		return millis, nil
	}
	t, ok := parseInstant(text)
	if !ok || time.UnixMilli(t.UnixMilli()).Unix() != t.Unix() {
		return 0, errTimestamp
	}
	return t.UnixMilli(), nil
}

func parseDate(text string) (int64, error) {
	t, ok := parseInstant(text)
	date := t.Unix()/secondsPerDay + epochDate
	if !ok || t.Unix()%secondsPerDay != 0 || date < 0 || date > math.MaxUint32 {
		return 0, errDate
	}
	return date, nil
}

func parseTime(text string) (int64, error) {
	m := timePattern.FindStringSubmatch(text)
	if m == nil {
		return 0, errTime
	}
	seconds := digitsValue(m[1])*3600 + digitsValue(m[2])*60 + digitsValue(m[3])
	return int64(seconds)*1e9 + int64(digitsValue((m[4] + "000000000")[:9])), nil
}

// A duration is three signed vints of one sign: months, days and nanoseconds.
type durationUnit struct {
	name string
	part int
	size uint64
}

var (
	printedUnits = []durationUnit{
		{"y", 0, 12}, {"mo", 0, 1}, {"d", 1, 1},
		{"h", 2, 3600e9}, {"m", 2, 60e9}, {"s", 2, 1e9}, {"ms", 2, 1e6}, {"us", 2, 1e3}, {"ns", 2, 1},
	}
	parsedUnits  = append([]durationUnit{{"w", 1, 7}, {"µs", 2, 1e3}}, printedUnits...)
	durationTerm = regexp.MustCompile(`^(\d+)(\D+)`)
)

func appendDuration(dst, value []byte) ([]byte, error) {
	var parts [3]uint64
	negative, next := false, 0
	for i := range parts {
		var zigzag uint64
		zigzag, next = vint.Read(value, next)
		parts[i], negative = zigzag>>1+zigzag&1, negative || zigzag&1 == 1
	}
	if next != len(value) {
		return nil, errors.New("malformed duration value")
	}
	if negative {
		dst = append(dst, '-')
	}
	for _, unit := range printedUnits {
		if n := parts[unit.part] / unit.size; n > 0 {
			dst = append(strconv.AppendUint(dst, n, 10), unit.name...)
			parts[unit.part] %= unit.size
		}
	}
	return dst, nil
}

func parseDuration(text string) ([]byte, error) {
	text, negative := strings.CutPrefix(strings.ToLower(text), "-")
	var parts [3]uint64
	limits := [3]uint64{math.MaxInt32, math.MaxInt32, math.MaxInt64}
	for first := true; first || text != ""; first = false {
		m := durationTerm.FindStringSubmatch(text)
		if m == nil {
			return nil, errDuration
		}
		text = text[len(m[0]):]
		var unit durationUnit
		for _, u := range parsedUnits {
			if u.name == m[2] {
				unit = u
			}
		}
		if unit.size == 0 {
			return nil, errDuration
		}
		n, err := strconv.ParseUint(m[1], 10, 64)
		if err != nil || n > (limits[unit.part]-parts[unit.part])/unit.size {
			return nil, strconv.ErrRange
		}
		parts[unit.part] += n * unit.size
	}
	var value []byte
	for _, part := range parts {
		zigzag := part << 1
		if negative && part > 0 {
			zigzag--
		}
		value = vint.Append(value, zigzag)
	}
	return value, nil
}
