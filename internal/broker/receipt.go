package broker

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"strings"

	"github.com/cubbymq/cubby/internal/codec"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/shard"
)

// receipts turns leases into text and back. A receipt says all that is needed to
// find its lease, so it works across a restart. Its checksum, which is no
// secret, tells a mangled receipt or another store's from a stale one.
type receipts struct{ seed uint32 }

type receipt struct {
	group mailbox.GroupID
	shard.Receipt
}

const maxReceiptText = 512

func newReceipts(instance string) receipts { return receipts{crc32.ChecksumIEEE([]byte(instance))} }

func (r *receipt) code(c *codec.Coder) {
	codec.Uint(c, &r.group)
	codec.Uint(c, &r.Offset)
	codec.Uint(c, &r.Serial)
	codec.String(c, &r.Mailbox)
}

func (rs receipts) sum(data []byte) uint32 { return crc32.Update(rs.seed, crc32.IEEETable, data) }

func (rs receipts) format(r receipt) string {
	c := codec.NewWriter(make([]byte, 0, len(r.Mailbox)+24))
	r.code(c)
	data := binary.LittleEndian.AppendUint32(c.Buffer(), rs.sum(c.Buffer()))
	return string(base64.RawURLEncoding.AppendEncode(make([]byte, 0, 128), data))
}

// splitSum returns the data of a text, and the checksum that it claims.
func splitSum(text string) (data []byte, sum uint32, ok bool) {
	if len(text) > maxReceiptText {
		return nil, 0, false
	}
	data, err := base64.RawURLEncoding.Strict().DecodeString(text)
	end := len(data) - crc32.Size
	if err != nil || end < 0 {
		return nil, 0, false
	}
	return data[:end], binary.LittleEndian.Uint32(data[end:]), true
}

// open returns the data of a text whose checksum is right.
func (rs receipts) open(text string) ([]byte, bool) {
	data, sum, ok := splitSum(text)
	if !ok || sum != rs.sum(data) {
		return nil, false
	}
	return data, true
}

func (rs receipts) parse(text string) (receipt, bool) {
	data, _ := rs.open(text)
	return decodeReceipt(data)
}

// parseAnyReceipt takes one of any store, and so cannot tell if it is mangled.
func parseAnyReceipt(text string) (receipt, bool) {
	data, _, _ := splitSum(text)
	return decodeReceipt(data)
}

func decodeReceipt(data []byte) (r receipt, ok bool) {
	c := codec.NewReader(data)
	r.code(c)
	return r, c.End() == nil && r.Serial != 0 && r.Mailbox != "" && !strings.Contains(r.Mailbox, "\x00")
}
