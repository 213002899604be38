// Package disktest shows what a power loss would leave of a program's files.
//
// A [Disk] is a file system in memory whose power can be cut, and whose every
// call can be made to fail. [AssertSynced] asks the kernel about a real file.
package disktest
