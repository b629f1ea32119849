package shard

import (
	"encoding/binary"
	"slices"

	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/store"
)

// A shard's table has these rows. After a byte that marks chunks as bulk, keys
// begin with the topic's id, and a group's rows with the group's too, so deleting
// either clears a span or two. Topic 0 is the shard itself. Mailbox names have no
// zero byte.
//
//	0 m                               the shard's own counters
//	0 l                               which mailboxes have leases
//	0 t topic                         a topic's settings and figures
//	0 g group                         a group's
//	0 c …                             the agenda of chores
//	0 p producer                      the results that a pipeline has not seen
//	0 x …                             ordinary MQTT; see package exchange
//	topic h name                      a mailbox's head
//	topic name 0 last-offset          a chunk of its messages
//	topic 0 name 0 until id           a message that a queue holds; bulk, like chunks
//	topic n name                      it has an unsettled supersede
//	topic y name 0 end number         a page of why its messages were not acked
//	topic r day name 0 request-id     the result of a request
//	topic g group q class …           a ready list
//	topic g group u …                 the list of queues to deal from
//	topic g group l lane 0 class side …  a lane's ready list
//	topic g group s consumer name     a subscription, or an eviction
//	topic g group d name 0 offset at  a dead letter
//	topic g group e at offset         its stub
type key []byte

func topicKey(id TopicID, kind byte) key { return make(key, 0, 48).topic(id, kind) }

func (k key) topic(id TopicID, kind byte) key { return append(append(k, plain).id(uint64(id)), kind) }

func (k key) head(id TopicID, name string) key { return k.topic(id, 'h').text(name) }

func (k key) chunks(id TopicID, name string) key {
	return append(k, store.Bulk).id(uint64(id)).name(name)
}

// plain is the first byte of every key that is not [store.Bulk].
const plain = 0

func (k key) id(id uint64) key     { return binary.AppendUvarint(k, id) }
func (k key) number(n uint64) key  { return binary.BigEndian.AppendUint64(k, n) }
func (k key) text(text string) key { return append(k, text...) }
func (k key) name(name string) key { return append(k.text(name), 0) }

// fork returns a copy of k to build another key on.
func (k key) fork() key { return slices.Clip(k) }

// span returns the keys that start with k.
func (k key) span() store.Span {
	end := slices.Clone(k)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return store.Span{Start: k, End: end}
}

// spanFrom returns the keys that start with k and are no lower than start.
func (k key) spanFrom(start key) store.Span {
	span := k.span()
	if string(start) > string(k) {
		span.Start = start
	}
	return span
}

func metaKey() key       { return topicKey(0, 'm') }
func leaseTableKey() key { return topicKey(0, 'l') }
func topicRowsKey() key  { return topicKey(0, 't') }
func groupRowsKey() key  { return topicKey(0, 'g') }
func producersKey() key  { return topicKey(0, 'p') }
func choresKey() key     { return topicKey(0, 'c') }

func wholeTopicKeys(id TopicID) []key {
	return []key{key{plain}.id(uint64(id)), key{store.Bulk}.id(uint64(id))}
}

func chunksKey(id TopicID, name string) key   { return make(key, 0, len(name)+16).chunks(id, name) }
func headKey(id TopicID, name string) key     { return make(key, 0, len(name)+8).head(id, name) }
func requestDayKey(id TopicID, day int64) key { return topicKey(id, 'r').number(uint64(day)) }

func historyKey(id TopicID, name string) key { return topicKey(id, 'y').name(name) }

func unsettledKey(id TopicID) key { return topicKey(id, 'n') }

func holdsKey(id TopicID, queue string) key { return chunksKey(id, "").name(queue) }

func holdKey(id TopicID, queue string, hold HoldID) key {
	return holdsKey(id, queue).number(uint64(hold.Until)).text(hold.Message)
}

func (g *group) key() key { return topicKey(g.Topic, 'g').id(uint64(g.ID)) }

func (g *group) listKey(class mailbox.Class) key { return append(g.key(), 'q', byte(class)) }
func (g *group) queuesKey() key                  { return append(g.key(), 'u') }
func (g *group) laneKey(name string) key         { return append(g.key(), 'l').name(name) }
func (g *group) letterIndex() key                { return append(g.key(), 'e') }
func (g *group) subscriptionsKey() key           { return append(g.key(), 's') }
func (g *group) lettersKey() key                 { return append(g.key(), 'd') }

func (g *group) letterKey(id LetterID) key {
	return g.lettersKey().name(id.Mailbox).number(id.Offset).number(uint64(id.At))
}

func (g *group) letterIndexKey(id LetterID) key {
	return g.letterIndex().number(uint64(id.At)).number(id.Offset)
}
