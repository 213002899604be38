// Package enginetest runs engines under the real core, in one process.
//
// [Conformance] is the suite that every engine must pass. [Pair] is what it is
// built on, and [Cluster] is any number of nodes, over a [Network] in memory, which also
// works under testing/synctest. [Memory] is the smallest engine that passes.
package enginetest
