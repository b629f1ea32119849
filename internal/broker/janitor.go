package broker

import (
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cubbymq/cubby/internal/mailbox"
)

// keepHouse dismisses silent consumers, ends the grace of lanes, and finds out what
// came of a failed change to the catalog. With none to look out for, it sleeps.
func (b *Broker) keepHouse() {
	for {
		select {
		case <-b.running.Done():
			return
		case <-b.catalog.stirred:
		}
		select {
		case <-b.running.Done():
			return
		case <-time.After(time.Second):
		}
		inDoubt := b.catalog.edit(b.running, func() (*change, error) { return nil, nil }) != nil
		if inhabited := b.dismissSilent(); inhabited || inDoubt {
			b.catalog.stir()
		}
	}
}

func (b *Broker) dismissSilent() (inhabited bool) {
	at := now()
	var dismissals errgroup.Group
	dismissals.SetLimit(256) // so that a mass disconnect shares its syncs
	for _, d := range b.desks() {
		silent, hasConsumers := d.pool.Silent(at, b.isOrphan)
		b.replan(d)
		inhabited = inhabited || hasConsumers || d.planning.basis.Load().until != mailbox.Never
		for _, c := range silent {
			silentAt := at
			if b.isOrphan(c.Name) {
				silentAt = 0
			}
			dismissals.Go(func() error { return b.dismiss(b.running, d, c, silentAt) })
		}
	}
	if err := dismissals.Wait(); err != nil {
		b.options.Logger.Debug("a silent consumer stays for now", "error", err)
	}
	return inhabited
}
