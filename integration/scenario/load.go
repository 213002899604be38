package scenario

import (
	"context"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/replagent/replagent/integration/harness"
)

// loadInterval paces a load so that it leaves a small machine to the agents.
const loadInterval = 10 * time.Millisecond

// Application writes numbered transactions to a primary's database.
type Application struct {
	t  harness.T
	db Database

	mu   sync.Mutex
	last int
}

// NewApplication returns the one writer of a filled database.
func NewApplication(t harness.T, db Database) *Application { return &Application{t: t, db: db} }

// Commit commits n transactions and returns the number of the last.
func (a *Application) Commit(n int) int {
	a.t.Helper()
	for range n {
		require.NoError(a.t, a.commit())
	}
	return a.Last()
}

// Last returns the number of the newest committed transaction.
func (a *Application) Last() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.last
}

// Load commits steadily in the background until stop is called or the test ends.
func (a *Application) Load() (stop func()) {
	return a.loadWhile(func() bool { return true })
}

// loadWhile is Load, but passes over the turns at which wanted is false.
func (a *Application) loadWhile(wanted func() bool) (stop func()) {
	return harness.Background(a.t, func(ctx context.Context) error {
		ticks := time.NewTicker(loadInterval)
		defer ticks.Stop()
		for {
			select {
			case <-ctx.Done():
				return nil
			case <-ticks.C:
			}
			if !wanted() {
				continue
			}
			if err := a.commit(); err != nil {
				return err
			}
		}
	})
}

func (a *Application) commit() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	// A cancelled commit would leave it unknown whether it took effect.
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	if err := a.db.Write(ctx, a.last+1); err != nil {
		return err
	}
	a.last++
	return nil
}
