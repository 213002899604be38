// Package disk writes files durably, and keeps the agent from filling a disk
// that the application needs.
package disk
