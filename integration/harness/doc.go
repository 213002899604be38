// Package harness runs the real replagent binary as real processes, for the
// integration tests and the benchmark.
//
// It reaches an agent only as an operator would: through a settings file,
// signals, commands, their socket and logs.
// Whatever it starts or creates goes away when the test ends, and processes
// also when the test binary is killed. A race report or a panic in an agent
// fails the test, and a failed test prints the logs in short.
//
// A test package that uses it calls [Main] from TestMain.
package harness
