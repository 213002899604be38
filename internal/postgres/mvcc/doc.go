// Package mvcc answers whether a snapshot saw a transaction.
package mvcc
