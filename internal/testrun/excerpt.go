package testrun

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	// Lines that differ only in their numbers are shown so many times.
	shownAlike = 3
	// The cause of a failure is mostly near one end of a log.
	shownFirst, shownLast = 10, 25
	shownWidth            = 400
)

// Excerpt shortens a log for a failure's message. It folds repeated lines
// first, so that a loop of retries does not push out what led to it.
func Excerpt(log string) string {
	numbers := regexp.MustCompile(`\d+`)
	var lines, kinds []string
	counts, lastShown := map[string]int{}, map[string]int{}
	for line := range strings.Lines(log) {
		kind := numbers.ReplaceAllString(line, "")
		if counts[kind]++; counts[kind] <= shownAlike {
			lastShown[kind] = len(lines)
			lines, kinds = append(lines, fmt.Sprintf("%.*s", shownWidth, strings.TrimSpace(line))), append(kinds, kind)
		}
	}
	for i, kind := range kinds {
		if more := counts[kind] - shownAlike; more > 0 && lastShown[kind] == i {
			lines[i] += fmt.Sprintf(" [and %d more like it]", more)
		}
	}
	if left := len(lines) - shownFirst - shownLast; left > 0 {
		lines = slices.Replace(lines, shownFirst, shownFirst+left, fmt.Sprintf("[%d lines left out]", left))
	}
	return strings.Join(lines, "\n")
}
