// Package compress holds the one zstd setting that the journal and the wire share.
package compress
