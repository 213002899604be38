package postgres_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// shape is a schema that is easy to get wrong, and changes that show it.
type shape struct{ name, schema, change string }

// readShapes returns the named shapes, or all of them.
func readShapes(t *testing.T, names ...string) []shape {
	t.Helper()
	text, err := os.ReadFile("testdata/shapes.sql")
	require.NoError(t, err)
	var shapes []shape
	for _, section := range strings.Split(string(text), "\n-- shape: ")[1:] {
		name, body, _ := strings.Cut(section, "\n")
		schema, change, found := strings.Cut(body, "\n-- change\n")
		require.True(t, found, name)
		if len(names) == 0 || slices.Contains(names, name) {
			shapes = append(shapes, shape{name, schema, change})
		}
	}
	require.GreaterOrEqual(t, len(shapes), max(1, len(names)))
	return shapes
}

// TestAwkwardShapesReplicate makes the changes while the standby is away, so
// that it gets them all at once and merges whatever it dares to.
func TestAwkwardShapesReplicate(t *testing.T) {
	t.Parallel()
	for _, s := range readShapes(t) {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			p := newPair(t).replicate(s.schema)
			p.requireSameRows()
			p.standby.Stop()

			p.source.Script(t, s.change)
			p.standby.Start()

			p.requireSame()
			p.requireOneCopy()
		})
	}
}
