package postgres_test

import (
	"testing"

	"github.com/replagent/replagent/internal/enginetest"
)

func TestStallConformance(t *testing.T) {
	t.Parallel()
	enginetest.StallConformance(t, func(t *testing.T) enginetest.Database { return newDatabase(t) })
}

func TestDamageConformance(t *testing.T) {
	t.Parallel()
	run := func(sql string) func(*testing.T, database) {
		return func(t *testing.T, d database) { d.Exec(t, "BEGIN READ WRITE; "+tamper+sql+"; COMMIT") }
	}
	enginetest.DamageConformance(t, newDatabase, map[string]func(*testing.T, database){
		"the plan":          run("UPDATE replagent.plan SET plan = substr(plan, 2)"),
		"a part's progress": run("UPDATE replagent.part SET done = true WHERE bytes > 0"),
		"a part's lost row": run("DELETE FROM replagent.part WHERE NOT done"),
	})
}
