package broker

import (
	"maps"
	"slices"
	"sync"
)

// A worklist is a set of things that one goroutine has to see to.
type worklist[T comparable] struct {
	mu    sync.Mutex
	items map[T]bool
	ready chan struct{}
}

func newWorklist[T comparable](ready chan struct{}) *worklist[T] {
	return &worklist[T]{items: map[T]bool{}, ready: ready}
}

func (w *worklist[T]) add(item T) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.items[item] = true
	w.stir()
}

func (w *worklist[T]) stir() {
	select {
	case w.ready <- struct{}{}:
	default:
	}
}

func (w *worklist[T]) take() []T {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer clear(w.items)
	return slices.Collect(maps.Keys(w.items))
}
