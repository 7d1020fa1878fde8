package window

import "github.com/cockroachdb/pebble/v2"

// Backend keeps a store's files somewhere other than a local directory. It sees to it that only one process writes them.
type Backend interface {
	// Open changes the store's usual options as it needs to, and opens the database with them.
	Open(*pebble.Options) (*pebble.DB, error)
	// Close is called once the database is closed.
	Close() error
}
