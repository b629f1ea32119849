package pebblestore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cubbymq/cubby/internal/store"
)

// A scanner reads journal files in order, checks that no position is missing,
// and collects the records that lie beyond a checkpoint.
type scanner struct {
	dir  folder
	salt uint64
	only int              // the one stream to follow, or allStreams
	at   []store.Position // by stream: the checkpoint, then the last record collected
	tail [][][]byte       // by stream
	data []byte           // the file in hand
}

const allStreams = -1

// A scanned file is a segment and what was found at its end.
type scanned struct {
	segment
	lastFrame []byte // a copy of the frame that ends at end
	records   bool   // it has some
	sealed    bool
	torn      bool // a damaged frame lies at end
}

func newScanner(dir folder, salt uint64, only int, checkpoints []store.Position) *scanner {
	return &scanner{dir: dir, salt: salt, only: only, at: slices.Clone(checkpoints), tail: make([][][]byte, len(checkpoints))}
}

func (s *scanner) damaged(number uint64, offset int64, why string) error {
	return corruptf("%s at offset %d: %s", s.dir.path(segmentName(number)), offset, why)
}

// scan takes the frames of s.data as far as they are valid.
func (s *scanner) scan(number uint64) (scanned, error) {
	m := markOf(s.salt, number)
	file := scanned{segment: segment{number: number, last: make([]store.Position, len(s.at))}}
	var lastStart int64
	for {
		kind, payload, ok := m.frameAt(s.data, file.end)
		var err error
		switch {
		case file.end == 0 && (!ok || kind != startFrame):
			err = errors.New("the file's first frame is not valid")
		case !ok || kind == sealFrame:
			marked, summed := m.inspect(s.data, file.end)
			file.sealed, file.torn = ok, !ok && (marked || summed)
			file.lastFrame = bytes.Clone(s.data[lastStart:file.end])
			return file, nil
		case file.end == 0:
			err = s.takeStart(payload, file.last)
		case kind == recordsFrame:
			file.records = true
			err = s.takeRecords(payload, file.last)
		default:
			err = fmt.Errorf("a frame of kind %d does not belong here", kind)
		}
		if err != nil {
			return file, s.damaged(number, file.end, err.Error())
		}
		lastStart = file.end
		file.end += int64(headerSize + len(payload))
	}
}

func (s *scanner) follows(stream int) bool { return s.only == allStreams || s.only == stream }

func (s *scanner) takeStart(payload []byte, last []store.Position) error {
	if len(payload) != 8*len(last) {
		return fmt.Errorf("the file is not for a store of %d shards", len(last)-1)
	}
	for stream := range last {
		last[stream] = store.Position(binary.LittleEndian.Uint64(payload[8*stream:]))
		if s.follows(stream) && last[stream] > s.at[stream] {
			return s.hole(stream, last[stream])
		}
	}
	return nil
}

func (s *scanner) takeRecords(payload []byte, last []store.Position) error {
	for d := (decoder{rest: payload}); d.more(); {
		id, at, record := d.uvarint(), store.Position(d.uvarint()), d.bytes()
		if d.bad || id >= uint64(len(last)) || at <= last[id] {
			return errors.New("a record is malformed or out of order")
		}
		stream := int(id)
		last[stream] = at
		if !s.follows(stream) || at <= s.at[stream] {
			continue
		}
		if at != s.at[stream]+1 {
			return s.hole(stream, at-1)
		}
		s.at[stream] = at
		s.tail[stream] = append(s.tail[stream], bytes.Clone(record))
	}
	return nil
}

func (s *scanner) hole(stream int, to store.Position) error {
	owner := fmt.Sprintf("shard %d", stream)
	if stream == len(s.at)-1 {
		owner = "the catalog"
	}
	return fmt.Errorf("records %d to %d of %s should come before this point, but are in neither the journal nor the rows", s.at[stream]+1, to, owner)
}

// scanFolder reads every file, and returns those that count, oldest first.
func (s *scanner) scanFolder(numbers []uint64) ([]scanned, error) {
	if len(numbers) == 0 {
		return nil, corruptf("%s has no journal file", s.dir.dir)
	}
	var files []scanned
	for i, number := range numbers {
		var err error
		if i > 0 && number != numbers[i-1]+1 {
			return nil, s.missing(numbers[i-1] + 1)
		}
		if s.data, err = s.dir.read(segmentName(number), s.data); err != nil {
			return nil, err
		}
		file, err := s.scan(number)
		newest := i == len(numbers)-1
		// The move to a newest file that holds nothing may be unfinished.
		unfinished := i > 0 && newest && err == nil && !file.records && !file.torn
		switch {
		case i > 0 && !files[i-1].sealed && !unfinished:
			return nil, s.damaged(number-1, files[i-1].end, "a frame is not valid, and a later file follows it")
		case err != nil:
			return nil, err
		case !file.sealed && markOf(s.salt, number).headerAfter(s.data, file.end):
			return nil, s.damaged(number, file.end, "a frame is not valid, and later frames follow it")
		case newest && file.sealed:
			return nil, s.missing(number + 1)
		case unfinished: // the writer undoes the move, and makes it again
			return files, nil
		}
		files = append(files, file)
	}
	return files, nil
}

// checkEnd refuses a journal that is known to have gone on, as the witness says or
// a checkpoint that is ahead of it.
func (s *scanner) checkEnd(newest scanned, known progress) error {
	switch {
	case newest.number < known.file:
		return corruptf("%s is missing, or has lost its records", s.dir.path(segmentName(newest.number+1)))
	case newest.number == known.file && newest.end < known.end, !slices.Equal(newest.last, s.at):
		return s.damaged(newest.number, newest.end, "a frame that was synced is cut short or no longer valid")
	}
	return nil
}

func (s *scanner) missing(number uint64) error {
	return corruptf("%s is missing", s.dir.path(segmentName(number)))
}

// openJournal checks the whole journal, cuts off a torn tail and starts the
// syncer. It returns each stream's records after its checkpoint.
func openJournal(env *environment, salt uint64, checkpoints []store.Position) (*journal, [][][]byte, error) {
	w := &writer{archive: &archive{environment: env, dir: env.root.sub(journalDir)}, salt: salt, unsettled: true}
	names, err := w.dir.list()
	if err != nil {
		return nil, nil, damagedIfMissing(err)
	}
	var numbers []uint64
	for _, name := range names {
		if number, ok := parseSegmentName(name); ok {
			numbers = append(numbers, number)
		} else if strings.HasSuffix(name, spareSuffix) {
			w.spares = append(w.spares, name)
		}
	}
	slices.Sort(numbers)
	s := newScanner(w.dir, salt, allStreams, checkpoints)
	files, err := s.scanFolder(numbers)
	if err != nil {
		return nil, nil, err
	}
	newest := files[len(files)-1]
	if err := s.checkEnd(newest, env.witness.found); err != nil {
		return nil, nil, err
	}
	w.trimSpares(0)
	for _, file := range files {
		w.sealed = append(w.sealed, file.segment)
		env.space.owed.Add(file.end)
	}
	w.sealed = w.sealed[:len(files)-1]

	if newest.torn {
		env.log.Warn("cutting off a torn write at the end of the journal",
			"file", w.dir.path(segmentName(newest.number)), "offset", newest.end)
	}
	if err := w.open(newest.segment); err != nil {
		return nil, nil, err
	}
	// After kill -9 or a failed sync, the last frame may be only in the page
	// cache, and after a failed sync only writing it again will get it out.
	if _, err = w.file.WriteAt(newest.lastFrame, newest.end-int64(len(newest.lastFrame))); err == nil {
		err = w.settle()
	}
	if err != nil {
		return nil, nil, errors.Join(err, w.file.Close())
	}
	env.witness.noteJournal(newest.segment)
	return startJournal(w), s.tail, nil
}

// reread returns one stream's records after a checkpoint, from files that
// settle listed. The files that hold them cannot be dropped meanwhile.
func (j *journal) reread(files []segment, stream int, checkpoints []store.Position) ([][]byte, error) {
	j.reading <- struct{}{}
	defer func() { <-j.reading }()
	s := newScanner(j.dir, j.salt, stream, checkpoints)
	for _, want := range files {
		if want.last[stream] <= s.at[stream] {
			continue
		}
		data, err := j.dir.read(segmentName(want.number), s.data)
		if err != nil {
			return nil, damagedIfMissing(err)
		}
		s.data = data[:min(int64(len(data)), want.end)]
		got, err := s.scan(want.number)
		if err != nil {
			return nil, err
		}
		if got.end != want.end {
			return nil, s.damaged(want.number, got.end, "a frame that was synced is no longer valid")
		}
	}
	return s.tail[stream], nil
}
