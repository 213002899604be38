package soak

import (
	"syscall"

	"github.com/replagent/replagent/integration/proxy"
)

// part is what of a host a fault breaks. Each has one fault at a time.
type part int

const (
	process part = iota
	link
	storage
)

// kind is a sort of fault.
type kind struct {
	name string
	part part
	// fatal is set if the agent's process does not survive it.
	fatal bool
	// strike returns nil if there was nothing to break.
	strike func(h *host, dice int) (mend func())
}

// mishap is a kind of fault of the database itself.
type mishap string

// kinds lists all but full disks, which not every user can have.
func (e engine) kinds() []kind {
	kinds := []kind{
		{"SIGKILL", process, true, kill},
		{"SIGSTOP", process, false, freeze},
		{"cut", link, false, cut},
		{"black hole", link, false, blackHole},
		{"throttling", link, false, throttle},
	}
	for _, m := range e.mishaps {
		kinds = append(kinds, kind{string(m), storage, false, func(h *host, dice int) func() { return h.db.suffer(m, dice) }})
	}
	return kinds
}

func kill(h *host, _ int) (mend func()) {
	h.agent.Kill()
	h.killed = true
	return func() {
		h.agent.Start()
		h.killed = false
	}
}

func freeze(h *host, _ int) (mend func()) {
	h.agent.Signal(syscall.SIGSTOP)
	return func() { h.agent.Signal(syscall.SIGCONT) }
}

func cut(h *host, dice int) (mend func()) {
	h.link.SetMode([]proxy.Mode{proxy.Forward, proxy.Drop, proxy.Hang}[dice%3])
	h.link.Cut()
	return func() { h.link.SetMode(proxy.Forward) }
}

// blackHole loses the open connections for good, or delays one direction as a loss of packets would.
func blackHole(h *host, dice int) (mend func()) {
	switch dice % 4 {
	case 0:
		h.link.HoldDownstream(true)
		return func() { h.link.HoldDownstream(false) }
	case 1:
		h.link.HoldUpstream(true)
		return func() { h.link.HoldUpstream(false) }
	}
	h.link.SetMode(proxy.BlackHole)
	return func() { h.link.SetMode(proxy.Forward) }
}

func throttle(h *host, dice int) (mend func()) {
	h.link.Throttle(2 << 10 << (dice % 6))
	return func() { h.link.Throttle(0) }
}

// fullDisk leaves a host no byte, or a few that its agent should leave to the application.
func fullDisk() kind {
	return kind{"full disk", storage, false, func(h *host, dice int) func() {
		h.disk.Fill(int64(dice%2) * 128 << 10)
		return func() {
			h.disk.Free()
			h.db.revive()
		}
	}}
}
