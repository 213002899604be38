package ha_test

import (
	"fmt"
	"time"

	"github.com/replagent/replagent/ha"
)

// Liveness reads no clock, so its caller can play a whole session through.
func ExampleLiveness() {
	heartbeat := ha.Heartbeat{Interval: time.Second, Timeout: 5 * time.Second}
	hello := time.Unix(0, 0)
	liveness := ha.NewLiveness(heartbeat, hello)

	for now, armed := liveness.NextPoll(); armed; now, armed = liveness.NextPoll() {
		if now.Sub(hello) <= 2*time.Second {
			liveness.Heard(now)
		}
		if liveness.Poll(heartbeat, now) {
			fmt.Println("primary lost at", now.Sub(hello), "after", liveness.Silence(now), "of silence")
		}
	}
	fmt.Println("the socket's close is news:", liveness.Close())
	// Output:
	// primary lost at 7s after 5s of silence
	// the socket's close is news: false
}
