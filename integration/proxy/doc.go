// Package proxy is a loopback TCP relay that behaves like a bad network: it
// counts bytes, and cuts, holds, swallows, throttles or delays them on demand.
//
// Downstream is from the target, a primary, to whoever dialed the proxy.
package proxy
