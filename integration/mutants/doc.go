// Mutants shows that the tests can fail. It takes each guard, and each rule that
// a sync comes before a cursor, out of the code in turn, and requires a named test
// to notice. The changes exist only in an overlay for the compiler.
//
// Run it from the top of the repository:
//
//	go run ./integration/mutants [-run REGEXP]
package main
