package config

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Error is one problem in a config file.
type Error struct {
	File string
	// Line is zero for a problem with the file as a whole.
	Line int
	Err  error
}

func (e *Error) Error() string {
	switch {
	case e.File == "":
		return e.Err.Error()
	case e.Line == 0:
		return fmt.Sprintf("%s: %v", e.File, e.Err)
	}
	return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

type place struct {
	file string
	line int
}

func (p place) errorf(format string, args ...any) error {
	return &Error{File: p.file, Line: p.line, Err: fmt.Errorf(format, args...)}
}

// Suggest returns the choice that typed is most likely a slip for, or "" if none is close.
func Suggest(typed string, choices []string) string {
	typed = strings.ToLower(typed)
	best, bestDistance := "", max(2, len(typed)/3)+1
	for _, choice := range choices {
		lower := strings.ToLower(choice)
		distance := bestDistance
		if len(typed) <= 2*len(lower) {
			distance = levenshtein.ComputeDistance(typed, lower)
		}
		// A longer or shorter form of the word: latitude for lat, user for username.
		if min(len(typed), len(lower)) >= 3 && (strings.HasPrefix(typed, lower) || strings.HasPrefix(lower, typed)) {
			distance = min(distance, 2)
		}
		if distance < bestDistance && distance < len(lower) {
			best, bestDistance = choice, distance
		}
	}
	return best
}

// DidYouMean returns the end of a message about a wrong word: the nearest choice, or else all of them.
func DidYouMean(typed string, choices []string) string {
	if nearest := Suggest(typed, choices); nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return "expected one of " + strings.Join(choices, ", ")
}
