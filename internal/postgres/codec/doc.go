// Package codec writes and reads the engine's small binary records: marks,
// chunks and plans. Strings pass as bytes, since a name need not be UTF-8.
package codec
