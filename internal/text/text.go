// Package text sanitizes untrusted text, and formats lists, counts and ages for people.
package text

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"
)

// Clean replaces control characters, invisible formatting and invalid UTF-8 with "?".
func Clean(s string) string {
	return strings.Map(func(r rune) rune {
		if r == unicode.ReplacementChar || !unicode.IsGraphic(r) {
			return '?'
		}
		return r
	}, s)
}

// Line is Clean for text that may span lines, which it joins. It also breaks up "##[", which starts a command to
// GitHub Actions anywhere in a line.
func Line(s string) string {
	return strings.ReplaceAll(Clean(strings.Join(strings.Fields(s), " ")), "##[", "## [")
}

// Clip shortens text to at most limit bytes. Text that was cut ends in "...".
func Clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit-3], "") + "..."
}

var plainWord = regexp.MustCompile(`^[\w@%+:,./][\w@%+=:,./-]*$`)

// Quote makes s one word of a POSIX shell command.
func Quote(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(Clean(s), "'", `'\''`) + "'"
}

// List joins items as "a, b and c". Two or more past the limit become "and 7 more".
func List(items []string, limit int) string {
	switch {
	case len(items) <= 1:
		return strings.Join(items, "")
	case len(items) > limit+1:
		return fmt.Sprintf("%s and %d more", strings.Join(items[:limit], ", "), len(items)-limit)
	default:
		return strings.Join(items[:len(items)-1], ", ") + " and " + items[len(items)-1]
	}
}

// Count is "1 node" or "3 nodes".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Age is a duration in its largest unit, such as "12s" or "3d".
func Age(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", max(d, 0)/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%dh", d/time.Hour)
	default:
		return fmt.Sprintf("%dd", d/day)
	}
}

// Time is a moment in UTC, to the second.
func Time(t time.Time) string { return t.UTC().Format(time.RFC3339) }
