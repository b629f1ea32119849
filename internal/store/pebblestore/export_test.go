package pebblestore

// CachedBytes returns the size of the blocks in Pebble's cache.
func (s *Store) CachedBytes() int64 { return s.table.engine.cache.Size() }
