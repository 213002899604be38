package harness

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Settings maps a key of the settings file, such as "timeouts.idle", to its
// value as YAML text, such as "2s" or "[public.a, public.b]".
type Settings map[string]string

// With returns s overridden by more.
func (s Settings) With(more Settings) Settings {
	merged := Settings{}
	maps.Copy(merged, s)
	maps.Copy(merged, more)
	return merged
}

// QuickReconnect keeps the backoff from lengthening a test that breaks links.
func QuickReconnect() Settings {
	return Settings{"reconnect.initial": "20ms", "reconnect.max": "200ms"}
}

// YAML returns the text of the settings file.
func (s Settings) YAML() string {
	var text strings.Builder
	open := ""
	for _, key := range slices.Sorted(maps.Keys(s)) {
		section, name, nested := strings.Cut(key, ".")
		if !nested {
			fmt.Fprintf(&text, "%s: %s\n", key, s[key])
			continue
		}
		if section != open {
			fmt.Fprintf(&text, "%s:\n", section)
			open = section
		}
		fmt.Fprintf(&text, "  %s: %s\n", name, s[key])
	}
	return text.String()
}
