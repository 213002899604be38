// Package web serves a node's health checks, metrics and status page.
//
// Everything is read-only and computed from the node's status when asked for.
// There is no authentication, so the text of errors, which may quote a row, is
// never shown.
package web
