package sqlite_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/internal/enginetest"
)

func TestStallConformance(t *testing.T) {
	t.Parallel()
	enginetest.StallConformance(t, func(t *testing.T) enginetest.Database { return newDatabase(t) })
}

func TestDamageConformance(t *testing.T) {
	t.Parallel()
	enginetest.DamageConformance(t, newDatabase, map[string]func(*testing.T, *database){
		"a byte of the cursor": func(t *testing.T, d *database) { flipByte(t, filepath.Join(d.dir, "standby.json"), 70) },
		"an empty cursor": func(t *testing.T, d *database) {
			require.NoError(t, os.Truncate(filepath.Join(d.dir, "standby.json"), 0))
		},
		"the loss of what the cursor stands for": func(t *testing.T, d *database) {
			require.NoError(t, os.Remove(d.path+".replagent-staging"))
		},
	})
}
