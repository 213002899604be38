package enginetest_test

import (
	"testing"

	"github.com/replagent/replagent/internal/enginetest"
)

func TestMemoryConforms(t *testing.T) {
	enginetest.Conformance(t, func(*testing.T) enginetest.Database { return enginetest.NewMemory() })
}

func TestMemoryFailsOver(t *testing.T) {
	enginetest.FailoverConformance(t, true, func(*testing.T) enginetest.Database { return enginetest.NewMemory() })
}
