// Package shelf is a bounded store of small values in memory, packed so that
// each costs about twelve bytes beyond itself and the garbage collector has
// nothing to trace.
//
// A value is put once and taken once. Values sit in a queue of blocks. To make
// room the oldest block goes: what is still on it moves to the back if there is
// enough dead space elsewhere to be worth it, and is dropped otherwise.
package shelf

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"runtime"
)

const (
	blockBits = 15
	blockSize = 1 << blockBits
	maxBlocks = 1<<(32-blockBits) - 1
	// A record is the lengths of its key and value, two bytes each, and then both.
	// The first length is zeroed when the value is taken, and the second then
	// covers the two.
	headerSize = 4
	// MaxRecord is the largest key and value together that a shelf holds.
	MaxRecord = blockSize/4 - headerSize
)

// A Shelf is for one goroutine.
type Shelf struct {
	capacity int
	dropped  func(key []byte)

	// blocks is a ring, of which count from oldest on are in use.
	blocks        [][]byte
	oldest, count int
	live          int // bytes of the records that have not been taken
	index         index
	seed          maphash.Seed
}

// New returns a shelf that grows to at most capacity bytes. It calls dropped
// for each value that it lets go of.
func New(capacity int, dropped func(key []byte)) *Shelf {
	return &Shelf{
		capacity: capacity, dropped: dropped, seed: maphash.MakeSeed(),
		blocks: make([][]byte, min(capacity/blockSize+1, maxBlocks)),
	}
}

// Put stores a copy of value under a key that is not empty and not on the shelf.
// A value that it has no room for is dropped at once.
func (s *Shelf) Put(key, value []byte) {
	size := headerSize + len(key) + len(value)
	if size > headerSize+MaxRecord || !s.makeRoom(size) {
		s.dropped(key)
		return
	}
	var header [headerSize]byte
	binary.LittleEndian.PutUint16(header[:], uint16(len(key)))
	binary.LittleEndian.PutUint16(header[2:], uint16(len(value)))
	s.index.add(s.Tag(key), s.append(header[:], key, value))
	s.live += size
}

// Take removes a value and returns it, or nil. It is valid until the next Put.
func (s *Shelf) Take(key []byte) []byte {
	var value []byte
	s.index.remove(s.Tag(key), func(place uint32) bool {
		record := s.blocks[place>>blockBits][place%blockSize:]
		k, v := split(record)
		if !bytes.Equal(k, key) {
			return false
		}
		binary.LittleEndian.PutUint32(record, uint32(len(k)+len(v))<<16)
		s.live -= headerSize + len(k) + len(v)
		value = v
		return true
	})
	return value
}

// Size returns the memory that the shelf holds.
func (s *Shelf) Size() int { return s.count*blockSize + s.index.size() }

// Tag returns the hash under which a key is filed.
func (s *Shelf) Tag(key []byte) uint32 { return uint32(maphash.Bytes(s.seed, key)) | 1 }

// Prefetch reads what taking the keys with these tags will, so that the waits for
// memory overlap.
func (s *Shelf) Prefetch(tags []uint32) {
	x, sum := &s.index, uint32(0)
	if x.count == 0 {
		return
	}
	for _, tag := range tags {
		sum += x.slots[x.home(tag)].tag
	}
	for _, tag := range tags {
		i := x.home(tag)
		for x.slots[i].tag != 0 && x.slots[i].tag != tag {
			i = x.next(i)
		}
		if found := x.slots[i]; found.tag != 0 {
			record := s.blocks[found.place>>blockBits][found.place%blockSize:]
			sum += uint32(record[0] + record[min(64, len(record)-1)])
		}
	}
	runtime.KeepAlive(sum)
}

func split(record []byte) (key, value []byte) {
	k := headerSize + int(binary.LittleEndian.Uint16(record))
	return record[headerSize:k], record[k : k+int(binary.LittleEndian.Uint16(record[2:]))]
}

func (s *Shelf) newest() int { return (s.oldest + s.count - 1) % len(s.blocks) }

func (s *Shelf) append(parts ...[]byte) (place uint32) {
	n := s.newest()
	place = uint32(n<<blockBits + len(s.blocks[n]))
	for _, part := range parts {
		s.blocks[n] = append(s.blocks[n], part...)
	}
	return place
}

func (s *Shelf) makeRoom(size int) bool {
	// However the records fall, one round of the blocks frees all dead space.
	for round := s.count; s.count == 0 || len(s.blocks[s.newest()])+size > blockSize; round-- {
		used := s.count * blockSize
		fits := s.Size()+blockSize <= s.capacity && s.count < len(s.blocks)
		switch {
		case fits && (s.live >= used/2 || round <= 0):
			s.count++
			s.blocks[s.newest()] = make([]byte, 0, blockSize)
		case s.count == 0:
			return false
		default:
			s.recycle(round > 0 && s.live < used-used/8)
		}
	}
	return true
}

// recycle makes the oldest block the newest, with or without its live records.
func (s *Shelf) recycle(keep bool) {
	from, rest := s.oldest, s.blocks[s.oldest]
	s.blocks[from], s.oldest = nil, (from+1)%len(s.blocks)
	s.blocks[s.newest()] = rest[:0]
	for offset := 0; len(rest) > 0; {
		key, value := split(rest)
		size, was := headerSize+len(key)+len(value), uint32(from<<blockBits+offset)
		if len(key) > 0 {
			tag := s.Tag(key)
			s.index.remove(tag, func(place uint32) bool { return place == was })
			if keep {
				s.index.add(tag, s.append(rest[:size]))
			} else {
				s.live -= size
				s.dropped(key)
			}
		}
		rest, offset = rest[size:], offset+size
	}
	if s.count > 1 && len(s.blocks[s.newest()]) == 0 && s.Size() > s.capacity {
		s.blocks[s.newest()] = nil // the index has grown into its room
		s.count--
	}
}
