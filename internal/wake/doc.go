// Package wake tells any number of goroutines that something has changed.
package wake
