// Package httpserve runs an HTTP server for as long as a context lasts.
package httpserve
