package testrun

import "os"

// Long reports whether tests run at full size, as under `make test-long`. It
// is a variable and not a flag, since a package that lacks a flag refuses it.
func Long() bool { return os.Getenv("REPLAGENT_TEST_LONG") != "" }

// Size returns the size for this run. The usual one must prove the same thing as the full one.
func Size[S any](usual, full S) S {
	if Long() {
		return full
	}
	return usual
}
