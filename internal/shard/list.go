package shard

import (
	"errors"
	"slices"
	"strings"

	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/store"
)

// maxListScan bounds the heads that one page of a listing looks at.
const maxListScan = 10_000

// A Range picks a page of mailboxes by name.
type Range struct {
	Prefix, After string
	Limit         int
	// leasedOnly says that no mailbox without a lease can be of interest.
	leasedOnly bool
}

// A Listing is one shard's page, in order of name.
type Listing[T any] struct {
	Names []string
	Items []T
	// Reached is the name up to which the page is complete, or "" if it is
	// complete to the end.
	Reached string
}

// list passes done what pick makes of the mailboxes in r, saved or not. pick may
// run off the loop, and must not keep or change its mailbox.
func list[T any](e *loop, c *call, t *topic, r Range, pick func(*mailbox.Mailbox) (T, bool), done func(Listing[T])) {
	page, newer := shortlist[T]{limit: r.Limit}, map[string]bool{}
	for _, boxes := range [][]*box{e.saver.dirty, e.saver.saving, e.leases.boxes} {
		for _, b := range boxes {
			if b.topic != t || b.Name <= r.After || page.endsBefore(b.Name) || !strings.HasPrefix(b.Name, r.Prefix) || newer[b.Name] {
				continue
			}
			if newer[b.Name] = true; !b.Exists {
				continue
			}
			if item, ok := pick(&b.Mailbox); ok {
				page.add(b.Name, item)
			}
		}
	}
	span := headKey(t.ID, r.Prefix).spanFrom(headKey(t.ID, "").name(r.After))
	if r.leasedOnly || string(span.Start) >= string(span.End) {
		done(page.listing())
		return
	}

	var listing Listing[T]
	e.query(c, func(table store.Table) error {
		var m mailbox.Mailbox
		var damage error
		scanned, picked, skip := 0, 0, len(headKey(t.ID, ""))
		err := table.Scan(span, func(k, head []byte) bool {
			if m = (mailbox.Mailbox{Name: string(k[skip:])}); page.endsBefore(m.Name) {
				return false
			}
			if !newer[m.Name] {
				if damage = decodeRow(k, head, m.CodeHead); damage != nil {
					return false
				}
				if item, ok := pick(&m); ok {
					page.add(m.Name, item)
					picked++
				}
			}
			if scanned++; picked < r.Limit && scanned < maxListScan {
				return true
			}
			page.endAt(m.Name)
			return false
		})
		listing = page.listing()
		return errors.Join(err, damage)
	}, func() { done(listing) })
}

// A shortlist keeps the first by name of items that come in any order.
type shortlist[T any] struct {
	limit   int
	entries []named[T]
	// end is the last name that can still be on it, or "" while any can.
	end string
}

type named[T any] struct {
	name string
	item T
}

func (s *shortlist[T]) endsBefore(name string) bool { return s.end != "" && s.end < name }

func (s *shortlist[T]) endAt(name string) {
	if !s.endsBefore(name) {
		s.end = name
	}
}

func (s *shortlist[T]) add(name string, item T) {
	if s.entries = append(s.entries, named[T]{name, item}); len(s.entries) == 2*s.limit {
		s.cut()
	}
}

func (s *shortlist[T]) cut() {
	slices.SortFunc(s.entries, func(a, b named[T]) int { return strings.Compare(a.name, b.name) })
	if len(s.entries) > s.limit {
		s.endAt(s.entries[s.limit-1].name)
	}
	s.entries = slices.DeleteFunc(s.entries, func(e named[T]) bool { return s.endsBefore(e.name) })
}

func (s *shortlist[T]) listing() Listing[T] {
	s.cut()
	l := Listing[T]{make([]string, len(s.entries)), make([]T, len(s.entries)), s.end}
	for i, e := range s.entries {
		l.Names[i], l.Items[i] = e.name, e.item
	}
	return l
}
