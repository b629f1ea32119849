package broker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/store"
)

// catchUp carries out the stored changes, unless those up to version have been.
func (c *catalog) catchUp(ctx context.Context, version uint64) error {
	if c.enacted.Load() >= version {
		return nil
	}
	if err := c.lock(ctx); err != nil {
		return err
	}
	defer c.unlock()
	if c.enacted.Load() >= version {
		return nil
	}
	if err := c.reload(ctx); err != nil {
		return fault.New(fault.Unavailable, "the catalog cannot be read, and nothing was changed; retry shortly: %v", err)
	}
	return nil
}

// reload makes the catalog what the store has, whichever node changed that.
func (c *catalog) reload(ctx context.Context) error {
	rows, version, err := c.store.LoadCatalog(ctx)
	switch known := c.enacted.Load(); {
	case err != nil:
		return err
	case version < known:
		return fmt.Errorf("%w: the catalog is back at version %d from %d, so the database has lost commits; restart every node", store.ErrCorrupt, version, known)
	case version > known:
		changes, err := c.compare(rows)
		if err != nil {
			return err
		}
		c.enact(version, changes...)
	}
	c.stale = false
	return nil
}

// compare returns the changes that lead to rows, in which topics come before groups. What
// has gone is first, since its name may have been used again.
func (c *catalog) compare(rows []store.Row) ([]*change, error) {
	var changes []*change
	topics, groups := maps.Clone(c.topicsByID), maps.Clone(c.groupsByID)
	stored := map[uint64]bool{}
	var keys []access.Row
	for _, row := range rows {
		if row.Key[0] == keyRow {
			keys = append(keys, access.Row{ID: string(row.Key[1:]), Value: row.Value})
			continue
		}
		ch, err := c.parseRow(row)
		var before func(*codec.Coder)
		switch {
		case err == nil && ch.topic != nil:
			if stored[uint64(ch.topic.id)] = true; topics[ch.topic.id] != nil {
				before = topics[ch.topic.id].record.Load().code
			}
			delete(topics, ch.topic.id)
		case err == nil && ch.group != nil && stored[uint64(ch.group.topic)]:
			if groups[ch.group.id] != nil {
				before = groups[ch.group.id].record.Load().code
			}
			delete(groups, ch.group.id)
		case err == nil && ch.group == nil:
			continue
		case errors.Is(err, errHalfRestored):
			return nil, err
		default:
			return nil, fmt.Errorf("%w: catalog row %q: %w", store.ErrCorrupt, row.Key, codec.ErrMalformed)
		}
		if before == nil || !bytes.Equal(codec.Encode(before), row.Value) {
			changes = append(changes, ch)
		}
	}

	var drops []*change
	if edits := c.keys.Diff(keys); edits != nil {
		drops = append(drops, &change{keys: edits})
	}
	if len(groups) > 0 {
		drops = append(drops, &change{dropGroups: slices.Collect(maps.Values(groups))})
	}
	for _, t := range topics {
		drops = append(drops, &change{dropTopic: t})
	}
	return append(drops, changes...), nil
}

func (c *catalog) parseRow(row store.Row) (*change, error) {
	switch row.Key[0] {
	case restoringRow:
		return nil, errHalfRestored
	case lastIDRow:
		return &change{}, codec.Decode(row.Value, c.codeLastID)
	case topicRow:
		r := &topicRecord{}
		return &change{topic: r}, codec.Decode(row.Value, r.code)
	case groupRow:
		r := &groupRecord{}
		return &change{group: r}, codec.Decode(row.Value, r.code)
	default:
		return nil, codec.ErrMalformed
	}
}
