package mqtt

import "sync"

// A chore runs its work whenever it has been stirred, one run at a time. It has a goroutine
// only meanwhile.
type chore struct {
	work func()

	mu                       sync.Mutex
	started, stirred, closed bool
	running                  bool
	runs                     sync.WaitGroup
}

// start lets it run, which it does at once if it has been stirred.
func (c *chore) start() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.started = true
	c.launch()
}

func (c *chore) stir() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stirred = c.stirred || !c.closed
	c.launch()
}

func (c *chore) launch() {
	if c.started && c.stirred && !c.running {
		c.running = true
		c.runs.Go(func() {
			for c.again() {
				c.work()
			}
		})
	}
}

func (c *chore) again() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running, c.stirred = c.stirred, false
	return c.running
}

// finish waits for the runs that it has been stirred to, and allows no more.
func (c *chore) finish() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.runs.Wait()
}
