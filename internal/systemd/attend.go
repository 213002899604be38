package systemd

import (
	"context"
	"log/slog"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// feedsPerPeriod lets a feed or two be late on a busy host.
const feedsPerPeriod = 4

// Attend reports that the agent has started, and until ctx ends feeds the
// unit's watchdog each time probe returns. A probe that hangs starves it.
func Attend(ctx context.Context, probe func(), logger *slog.Logger) {
	notify := func(state string) {
		if _, err := daemon.SdNotify(false, state); err != nil {
			logger.Warn("cannot notify systemd", "error", err)
		}
	}
	notify(daemon.SdNotifyReady)
	defer notify(daemon.SdNotifyStopping)

	period, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		logger.Warn("cannot feed systemd's watchdog", "error", err)
	}
	// With no watchdog the channel is nil, and never ticks.
	for ticks := time.Tick(period / feedsPerPeriod); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			probe()
			notify(daemon.SdNotifyWatchdog)
		}
	}
}
