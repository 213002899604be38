package integration

import (
	"os"
	"testing"

	"github.com/replagent/replagent/integration/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }
