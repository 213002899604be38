// Package terminal writes for people: text from peers with its control
// characters disarmed, and a progress bar that shares a screen with the log.
package terminal
