package broker

import (
	"cmp"
	"context"
	"encoding/base64"
	"slices"
	"time"

	"github.com/cubbymq/cubby/internal/access"
	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/shard"
)

// A DeadLetter is a message that a group gave up on. It is kept until it is sent
// back or purged, or its mailbox or group is deleted.
type DeadLetter struct {
	Message
	Reason   string
	Attempts int
	DeadAt   time.Time
}

// A DeadFilter picks dead letters: those of a mailbox, or of all with "*", and
// with an Offset, of one message. With that, "*" is the FIFO mailbox of that name.
type DeadFilter struct {
	Mailbox string
	Offset  *uint64
}

func (b *Broker) findLetters(topic, groupName string, filter DeadFilter) (*group, error) {
	t, _ := b.catalog.topic(topic)
	if filter.Offset != nil && filter.Mailbox == Wildcard && (t == nil || t.kind() != FIFO) {
		return nil, fault.New(fault.InvalidArgument, "an offset needs the name of its mailbox")
	}
	g, err := b.findGroup(topic, groupName)
	return g, cmp.Or(t.checkMailboxOrWildcard(filter.Mailbox), err)
}

// letters returns a page of dead letters from all shards, in order of id.
func (b *Broker) letters(ctx context.Context, g *group, filter DeadFilter, after shard.LetterID, limit int) (shard.LetterPage, error) {
	command := shard.Letters{Group: g.id(), Offset: filter.Offset, After: after, Limit: limit, MaxBytes: maxPageBytes}
	if filter.Mailbox != Wildcard || filter.Offset != nil {
		command.Mailbox = filter.Mailbox
		return shard.Do(ctx, b.shardOf(filter.Mailbox), command)
	}
	command.MaxBytes /= len(b.shards)
	pages, err := broadcast(ctx, b, command)
	if err != nil {
		return shard.LetterPage{}, err
	}
	var merged shard.LetterPage
	for _, page := range pages {
		merged.Letters = append(merged.Letters, page.Letters...)
	}
	slices.SortFunc(merged.Letters, func(x, y shard.Letter) int { return x.ID.Compare(y.ID) })
	// A shard that has more may have some that sort before the others' last.
	for _, page := range pages {
		if page.More {
			last := page.Letters[len(page.Letters)-1].ID
			merged.Letters = slices.DeleteFunc(merged.Letters, func(l shard.Letter) bool { return l.ID.Compare(last) > 0 })
			merged.More = true
		}
	}
	if len(merged.Letters) > limit {
		merged.Letters, merged.More = merged.Letters[:limit], true
	}
	return merged, nil
}

// DeadLetters lists a group's dead letters by mailbox and offset.
func (b *Broker) DeadLetters(ctx context.Context, topic, group string, filter DeadFilter, page Page) (letters []DeadLetter, next string, err error) {
	if err := b.needToRead(ctx, topic, filter.Mailbox, group); err != nil {
		return nil, "", err
	}
	g, missing := b.findLetters(topic, group, filter)
	limit, tooMany := page.limit()
	after, err := parseLetterToken(page.After)
	if err = cmp.Or(err, tooMany, missing); err != nil {
		return nil, "", err
	}
	found, err := b.letters(ctx, g, filter, after, limit)
	if err != nil {
		return nil, "", err
	}
	for _, l := range found.Letters {
		message, err := unpack(l.ID.Mailbox, &l.Message)
		if err == nil && isDLQ(topic) {
			_, err = b.lookUp(ctx, &message)
		}
		if err != nil {
			return nil, "", err
		}
		letters = append(letters, DeadLetter{Message: message, Reason: l.Reason, Attempts: l.Attempts, DeadAt: l.At.Std()})
	}
	if found.More {
		next = base64.RawURLEncoding.EncodeToString(codec.Encode(found.Letters[len(letters)-1].ID.Code))
	}
	return letters, next, nil
}

func parseLetterToken(token string) (id shard.LetterID, err error) {
	if token == "" {
		return id, nil
	}
	if data, err := base64.RawURLEncoding.DecodeString(token); err != nil || codec.Decode(data, id.Code) != nil {
		return id, fault.New(fault.InvalidArgument, "%s is not the next token of a page of dead letters", quote(token))
	}
	return id, nil
}

// Redrive sends dead letters back to the end of their mailboxes, as ordinary
// messages for this group alone. It returns how many, even with an error.
func (b *Broker) Redrive(ctx context.Context, topic, group string, filter DeadFilter) (count int, err error) {
	return b.exhume(ctx, topic, group, filter, true)
}

// Purge removes dead letters. It returns how many, even with an error.
func (b *Broker) Purge(ctx context.Context, topic, group string, filter DeadFilter) (count int, err error) {
	return b.exhume(ctx, topic, group, filter, false)
}

func (b *Broker) exhume(ctx context.Context, topic, group string, filter DeadFilter, redrive bool) (count int, err error) {
	if err := b.need(ctx, access.Admin, topic, filter.Mailbox, group); err != nil {
		return 0, err
	}
	g, err := b.findLetters(topic, group, filter)
	action := "purge dead letters"
	if redrive {
		action, err = "send dead letters back", cmp.Or(b.CheckSpace(), err)
	}
	if err != nil {
		return 0, err
	}
	defer func() {
		b.audit(ctx, action, "topic", topic, "group", group, "mailbox", filter.Mailbox, "count", count)
	}()
	// Letters that die during the call stay, or a message that keeps failing
	// would keep it going. A shard's stamps may run just ahead of the clock.
	began := now().Add(time.Millisecond)
	var after shard.LetterID
	for {
		page, err := b.letters(ctx, g, filter, after, MaxBatch)
		if err != nil {
			return count, err
		}
		ids := newSpread[shard.LetterID](b, len(page.Letters))
		for i, l := range page.Letters {
			if after = l.ID; l.At <= began {
				ids.add(l.ID.Mailbox, i, l.ID)
			}
		}
		for id, part := range ids.parts {
			if part.items == nil {
				continue
			}
			n, err := shard.Do(ctx, b.shards[id], shard.Exhume{Group: g.id(), Letters: part.items, Redrive: redrive})
			if count += n; err != nil {
				return count, err
			}
		}
		if !page.More {
			return count, nil
		}
	}
}
