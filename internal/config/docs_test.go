package config

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDocsMatchTheSettings(t *testing.T) {
	page, err := os.ReadFile("../../docs/configuration.md")
	require.NoError(t, err)

	type row struct {
		name, byDefault string
		reloads         bool
	}
	var documented, want []row
	for _, m := range regexp.MustCompile("(?m)^\\| `([\\w.]+)` \\|(?: `(.+?)`)? \\| (yes|no) \\|").FindAllStringSubmatch(string(page), -1) {
		documented = append(documented, row{m[1], m[2], m[3] == "yes"})
	}
	for _, key := range Keys() {
		want = append(want, row{key.Name, key.Default, key.Reloads})
	}
	require.ElementsMatch(t, want, documented)

	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	require.NotEmpty(t, examples)
	for _, example := range examples {
		mustLoad(t, example[1])
	}
}
