package postgres_test

import (
	"cmp"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// following returns a rig whose standby has a copy of what a script made.
func following(t *testing.T, script string) *rig {
	from := newDatabase(t)
	from.Script(t, script)
	b := newRig(t, from, newDatabase(t))
	require.True(t, b.send(never))
	return b
}

func TestCommandsFollow(t *testing.T) {
	text, err := os.ReadFile(cmp.Or(os.Getenv("CASES"), "testdata/commands.sql"))
	require.NoError(t, err)
	for _, group := range strings.Split(strings.ReplaceAll(string(text), "-- shape", "-- case"), "\n-- case: ")[1:] {
		name, scripts, _ := strings.Cut(group, "\n")
		before, change, _ := strings.Cut(scripts, "-- change\n")
		t.Run(name, func(t *testing.T) {
			b := following(t, before)

			b.from.Script(t, change)

			b.requireSameSchema()
		})
	}
}
