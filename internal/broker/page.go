package broker

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/shard"
)

const (
	defaultPage = 100
	// maxPageBytes ends a page of messages early.
	maxPageBytes = 8 << 20
)

// A Page asks for part of a list. After is the token that came with the part
// before; the last part comes with "".
type Page struct {
	After string
	Limit int // 0 means 100
}

func (p Page) limit() (int, error) {
	limit := cmp.Or(p.Limit, defaultPage)
	return limit, checkCount(fault.InvalidArgument, "limit", limit, 1, MaxBatch)
}

// namesOn picks one page from names that come in no order. It sorts only those that may be on it.
func namesOn[V any](page Page, all iter.Seq2[string, V]) (names []string, next string, err error) {
	limit, err := page.limit()
	if err != nil {
		return nil, "", err
	}
	cut := func() {
		if slices.Sort(names); len(names) > limit {
			names, next = names[:limit], names[limit-1]
		}
	}
	for name := range all {
		if name > page.After && (next == "" || name < next) {
			if names = append(names, name); len(names) == 2*limit {
				cut()
			}
		}
	}
	cut()
	return names, next, nil
}

// pageOf describes one page of a map, in order of name.
func pageOf[V, T any](all map[string]V, page Page, describe func(V) T) (items []T, next string, err error) {
	names, next, err := namesOn(page, maps.All(all))
	for _, name := range names {
		items = append(items, describe(all[name]))
	}
	return items, next, err
}

// pageOfShards makes one page of what the shards list. Each is asked for little more than its
// share, and only if those shares fall short, as when a family of mailboxes fills the page,
// for all that the page could need.
func pageOfShards[V, T any](ctx context.Context, b *Broker, prefix string, page Page, ask func(shard.Range) shard.Command[shard.Listing[V]], describe func(V) T) ([]T, string, error) {
	limit, err := page.limit()
	if err != nil {
		return nil, "", err
	}
	whole := limit + 1 // which tells a last page from a full one
	for share := min(3*limit/2/len(b.shards)+16, whole); ; share = whole {
		listings, err := broadcast(ctx, b, ask(shard.Range{Prefix: prefix, After: page.After, Limit: share}))
		if err != nil {
			return nil, "", err
		}
		all, reached := mergeListings(listings)
		wasCut := slices.ContainsFunc(listings, func(l shard.Listing[V]) bool { return l.Reached != "" && len(l.Names) == share })
		if len(all) >= whole || share == whole || !wasCut {
			items, next, err := pageOf(all, page, describe)
			return items, cmp.Or(next, reached), err
		}
	}
}

// mergeListings stops where the first of them does, since that shard may have more before the others' next.
func mergeListings[V any](listings []shard.Listing[V]) (all map[string]V, reached string) {
	for _, l := range listings {
		if reached == "" || l.Reached != "" && l.Reached < reached {
			reached = l.Reached
		}
	}
	all = map[string]V{}
	for _, l := range listings {
		for i, name := range l.Names {
			if reached == "" || name <= reached {
				all[name] = l.Items[i]
			}
		}
	}
	return all, reached
}
