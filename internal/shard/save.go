package shard

// Save is answered once the shard's table holds the effect of every command that
// was answered before it, so that a scan of the table needs no journal.
type Save struct{}

// run asks for a new checkpoint, since one that is running may be too old.
func (Save) run(e *loop, c *call, _ *Done) {
	c.pending++
	e.saver.waiters = append(e.saver.waiters, c)
	e.unsaved(0)
}

// answerSaves follows a checkpoint. If that failed, shutDown answers them instead.
func (e *loop) answerSaves(waiters []*call) {
	if e.failure != nil {
		return
	}
	for _, c := range waiters {
		e.finish(c)
	}
}
