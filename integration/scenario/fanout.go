package scenario

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
)

func (e Engine) manyStandbysDoNotHoldEachOtherUp(t *testing.T) {
	const standbys = 5
	pairs := []*Pair{e.NewPair(t, 1<<20, harness.Options{Settings: harness.QuickReconnect()})}
	for i := 1; i < standbys; i++ {
		pairs = append(pairs, pairs[0].Another(t, fmt.Sprintf("standby-%d", i)))
	}
	frozen, primary, app := pairs[0], pairs[0].Primary, pairs[0].App

	stop := app.Load()
	for _, p := range pairs {
		p.Standby.Start()
	}
	primary.AwaitStandbys(standbys)
	stop()

	var names, listed []string
	for _, p := range pairs {
		names = append(names, p.Standby.Options.Name)
	}
	for _, standby := range primary.Status().Standbys {
		listed = append(listed, standby.Name)
	}
	require.ElementsMatch(t, names, listed)

	frozen.Standby.Freeze()
	app.Commit(50)
	for _, p := range pairs[1:] {
		p.Converge()
	}
	primary.AwaitStandbys(standbys - 1)
	require.Equal(t, 1, primary.Run("wait", "--standbys", strconv.Itoa(standbys), "--timeout", "1s").Code)

	frozen.Standby.Thaw()
	frozen.Converge()
	frozen.requireOneCopy()
}
