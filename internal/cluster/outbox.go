package cluster

import "sync"

// maxParcelBytes is about the most that is sent as one message.
const maxParcelBytes = 1 << 20

// An outbox gathers what many goroutines have for one that sends, in order. Those who
// add to it bound it.
type outbox[T interface{ size() int }] struct {
	mu    sync.Mutex
	items []T
	ready chan struct{}
}

func newOutbox[T interface{ size() int }]() *outbox[T] {
	return &outbox[T]{ready: make(chan struct{}, 1)}
}

func (o *outbox[T]) add(item T) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.items = append(o.items, item)
	o.signal()
}

func (o *outbox[T]) signal() {
	select {
	case o.ready <- struct{}{}:
	default:
	}
}

// take returns the next parcel, which may be empty.
func (o *outbox[T]) take() []T {
	o.mu.Lock()
	defer o.mu.Unlock()
	items, bytes := o.items, 0
	for i, item := range items {
		if bytes += item.size(); bytes > maxParcelBytes && i > 0 {
			o.items = items[i:]
			o.signal()
			return items[:i]
		}
	}
	o.items = nil
	return items
}
