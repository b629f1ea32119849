package shard

import (
	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/mailbox"
)

// Request ids are filed by the day of their use, so a lookup tries two days, and
// forgetting a day clears one span.
const day = mailbox.Time(mailbox.RequestMemory)

// requestDays returns the days that may have requests which still count.
func (t *topic) requestDays(now mailbox.Time) (first, last int64) {
	return int64(now/day) - 1, t.requestDay
}

func (e *loop) request(b *box, id string) (request *mailbox.Request, done bool, err error) {
	first, last := b.topic.requestDays(e.step.Stamp)
	for d := last; d >= first; d-- {
		k := requestDayKey(b.topic.ID, d).name(b.Name).text(id)
		row, ok := e.row(b, k)
		if !ok {
			return nil, false, nil
		}
		if row != nil {
			request = &mailbox.Request{}
			return request, true, decodeRow(k, row, request.Code)
		}
	}
	return nil, true, nil
}

func (e *loop) remember(t *topic, name string, request *mailbox.Request) {
	today := int64(request.At / day)
	if today > t.requestDay {
		t.requestDay = today
		e.file(e.chores.agenda, item{at: mailbox.Time(today+2) * day, topic: t.ID})
	}
	e.putRow(requestDayKey(t.ID, today).name(name).text(request.ID), codec.Encode(request.Code))
}

// dropRequestDay is the chore that remember files.
func (e *loop) dropRequestDay(t *topic, due mailbox.Time) {
	e.clearRows(requestDayKey(t.ID, int64(due/day)-2))
}

func (e *loop) forgetRequests(t *topic, name string) {
	for d, last := t.requestDays(e.step.Stamp); d <= last; d++ {
		e.clearRows(requestDayKey(t.ID, d).name(name))
	}
}
