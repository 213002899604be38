package postgres_test

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/replagent/replagent/integration/harness"
	"github.com/replagent/replagent/internal/pgtest"
)

// servers are shared by the tests that neither stop a server nor hold one up.
var servers pgtest.Pool

func TestMain(m *testing.M) {
	// The agents need a pg_dump that can read every server.
	var err error
	if installed := pgtest.Installed(); len(installed) > 0 {
		err = os.Setenv("PATH", installed[len(installed)-1].SearchPath())
	}
	code := harness.Main(m)
	if err = errors.Join(err, servers.Close()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}
