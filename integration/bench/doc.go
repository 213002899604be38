// Bench measures replagent beside the best alternative, in turns, on the
// machine that it runs on. The method is in docs/benchmarks.md.
//
// Usage:
//
//	go run ./integration/bench [-cases a,b] [-rounds N] [-size 500MB] [-span 5s] [-only NAME] [-cache DIR] [-profile DIR]
//
// Every case is listed in cases.go.
package main
