// Package check describes what a pre-flight check found. Each problem comes
// with its fix, and the agent does not start while there is one.
package check
