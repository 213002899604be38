// Package systemd tells a service manager that the agent is up and not frozen.
// Outside one it does nothing.
package systemd
