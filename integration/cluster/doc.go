// Package cluster runs any number of real agents as one cluster, on a loopback
// network in which each direction between two nodes can fail by itself. It
// knows a database only by its address.
package cluster
