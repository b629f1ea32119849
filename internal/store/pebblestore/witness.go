package pebblestore

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"sync"
	"time"
)

// witnessDelay is how long the witness may lag. It costs a sync each time.
const witnessDelay = 250 * time.Millisecond

// progress is how far a store is known to have got, durably. It never goes back.
type progress struct {
	file        uint64 // of the journal
	end         int64  // of the last synced frame in it
	checkpoints uint64 // of all streams, that have been flushed
}

const progressSize = 28

// encode fits one sector, so a power cut leaves either the old progress or the new.
func (p progress) encode(salt uint64) []byte {
	data := binary.LittleEndian.AppendUint64(nil, salt)
	for _, n := range []uint64{p.file, uint64(p.end), p.checkpoints} {
		data = binary.LittleEndian.AppendUint64(data, n)
	}
	return binary.LittleEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))[8:]
}

func decodeProgress(data []byte, salt uint64) (p progress, ok bool) {
	if len(data) < progressSize {
		return p, false
	}
	number := binary.LittleEndian.Uint64
	p = progress{file: number(data), end: int64(number(data[8:])), checkpoints: number(data[16:])}
	return p, string(p.encode(salt)) == string(data[:progressSize])
}

// A witness keeps a store's progress in a file of its own. The journal and Pebble's
// MANIFEST cannot vouch for their own ends: one that has lost its end looks just like
// one whose last write a crash has torn.
type witness struct {
	*environment
	salt  uint64
	found progress // at the start

	mu     sync.Mutex
	latest progress

	moved         signal
	stop, stopped chan struct{}
	// These belong to its goroutine.
	saved   progress
	failing bool
}

// readWitness makes do without the file, which holds no data.
func readWitness(env *environment, salt uint64) (*witness, error) {
	w := &witness{environment: env, salt: salt, moved: newSignal()}
	data, err := env.root.read(witnessFile, nil)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if p, ok := decodeProgress(data, salt); ok {
		w.found, w.latest, w.saved = p, p, p
	} else {
		env.log.Warn("a file that only vouches for the others is damaged or missing, and will be written again", "file", env.root.path(witnessFile))
	}
	return w, nil
}

// noteJournal says that the journal is durable up to the end of s.
func (w *witness) noteJournal(s segment) {
	w.note(func(p *progress) { p.file, p.end = s.number, s.end })
}

// noteRows says that these checkpoints are durable.
func (w *witness) noteRows(flushed []stamp) {
	w.note(func(p *progress) { p.checkpoints = countCheckpoints(flushed) })
}

func (w *witness) note(change func(*progress)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := w.latest
	if change(&w.latest); w.latest != before {
		w.moved.raise()
	}
}

func countCheckpoints(stamps []stamp) (n uint64) {
	for _, s := range stamps {
		n += s.serial
	}
	return n
}

// start is called once the store has proved sound.
func (w *witness) start() {
	w.stop, w.stopped = make(chan struct{}), make(chan struct{})
	go func() {
		defer close(w.stopped)
		for running := true; running; w.save() {
			select {
			case <-w.moved:
				sleep(witnessDelay, w.stop)
			case <-w.stop:
				running = false
			}
		}
	}()
}

// save only logs a failure: an older witness is still a true one.
func (w *witness) save() {
	w.mu.Lock()
	p := w.latest
	w.mu.Unlock()
	if p == w.saved {
		return
	}
	err := w.root.write(witnessFile, p.encode(w.salt))
	if err == nil && w.saved == (progress{}) { // the file may be new
		err = w.root.sync()
	}
	if err == nil {
		w.saved = p
	} else if !w.failing {
		w.log.Warn("cannot note how far the journal is synced", "error", err.Error())
	}
	w.failing = err != nil
}

// close saves the last progress, if the witness was started.
func (w *witness) close() {
	if w.stop != nil {
		close(w.stop)
		<-w.stopped
	}
}
