package terminal

import (
	"fmt"
	"io"
	"strings"
	"unicode"
)

// Clean returns text as one line that cannot steer a terminal. Each control
// character becomes an escape that is also valid inside a JSON string.
func Clean(text string) string {
	var clean strings.Builder
	for _, r := range text {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			fmt.Fprintf(&clean, `\u%04x`, r)
		} else {
			clean.WriteRune(r)
		}
	}
	return clean.String()
}

// Lines returns a writer that cleans all but the newlines. JSON needs it too,
// as its encoder lets DEL and the C1 controls through. Each write must hold
// whole characters.
func Lines(w io.Writer) io.Writer { return lines{w} }

type lines struct{ w io.Writer }

func (l lines) Write(p []byte) (int, error) {
	parts := strings.Split(string(p), "\n")
	for i, part := range parts {
		parts[i] = Clean(part)
	}
	if _, err := io.WriteString(l.w, strings.Join(parts, "\n")); err != nil {
		return 0, err
	}
	return len(p), nil
}
