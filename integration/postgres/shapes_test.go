package postgres_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/testrun"
)

// shape is a schema that is easy to get wrong, and changes that show it.
type shape struct{ name, schema, change string }

func readTestdata(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", file))
	require.NoError(t, err)
	return string(text)
}

// inOwnSchemas joins shapes into one, in which the nth has the schema sn to itself.
func inOwnSchemas(shapes []shape) (all shape) {
	for n, s := range shapes {
		all.schema += fmt.Sprintf("CREATE SCHEMA s%[1]d; SET search_path = s%[1]d;\n%s\n", n, s.schema)
		all.change += fmt.Sprintf("SET search_path = s%d;\n%s\n", n, s.change)
	}
	return all
}

// forEachShape tests each shape in a database of its own only in a long run, since a
// pair costs more than most shapes do. Otherwise those that can share one do so.
// The test gets the names of its shapes, each with what a query of it must begin with.
func forEachShape(t *testing.T, shapes []shape, alone func(shape) bool, test func(t *testing.T, s shape, prefixes map[string]string)) {
	t.Parallel()
	run := func(s shape, prefixes map[string]string) {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			test(t, s, prefixes)
		})
	}
	var sharing []shape
	prefixes := map[string]string{}
	for _, s := range shapes {
		if testrun.Long() || alone(s) {
			run(s, map[string]string{s.name: ""})
		} else {
			prefixes[s.name] = fmt.Sprintf("SET search_path = s%d;", len(sharing))
			sharing = append(sharing, s)
		}
	}
	if len(sharing) > 0 {
		all := inOwnSchemas(sharing)
		all.name = "the rest together"
		run(all, prefixes)
	}
}

// readShapes returns the named shapes of a file, or all of them.
func readShapes(t *testing.T, file string, names ...string) []shape {
	t.Helper()
	var shapes []shape
	for _, section := range strings.Split(readTestdata(t, file), "\n-- shape: ")[1:] {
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
	// These make an extension that another does, name a schema, or act on the whole database.
	selfish := regexp.MustCompile(`citext|ltree|SCHEMA|public\.|VACUUM FULL;`)
	alone := func(s shape) bool { return selfish.MatchString(s.schema + s.change) }
	forEachShape(t, readShapes(t, "shapes.sql"), alone, func(t *testing.T, s shape, _ map[string]string) {
		source := sharedSource(t)
		if strings.Contains(s.change, "VACUUM FULL;") {
			source = ownServer(t) // it locks the catalogs that a server's databases share
		}
		p := newPairOn(t, source, sharedTarget(t)).replicate(s.schema)
		p.requireSameRows()
		p.standby.Stop()

		p.source.Script(t, s.change)
		p.standby.Start()

		p.requireSame()
		p.requireOneCopy()
		require.Empty(t, p.verify().Differences)
	})
}
