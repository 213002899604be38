package watchdog_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/replagent/replagent/watchdog"
)

// A session feeds the guard at each copy frame. Here none comes.
func ExampleGuard() {
	guard := watchdog.NewGuard(watchdog.ErrCopyStalled, func() time.Duration { return 10 * time.Millisecond })
	guard.Arm()

	if fired, ok := errors.AsType[*watchdog.FiredError](guard.Run(context.Background())); ok {
		fmt.Println(fired.Cause, "within", fired.Threshold)
	}
	// Output: no copy frame arrived within 10ms
}

func ExampleEscalation() {
	var escalation watchdog.Escalation[string]
	for range 3 {
		escalation.Fired("page 7")
		fmt.Println(escalation.Scale(time.Minute, "page 7"))
	}
	fmt.Println(escalation.Scale(time.Minute, "page 8"))
	// Output:
	// 1m0s
	// 2m0s
	// 4m0s
	// 1m0s
}
