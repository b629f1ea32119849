//go:build postgres

package faults

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"sync/atomic"
)

// The types of the messages of a PostgreSQL server that a wiretap looks at.
const (
	dataRow       = 'D'
	errorResponse = 'E'
	readyForQuery = 'Z'
)

var errSwallowed = errors.New("the answer to a commit was dropped")

// A wiretap meddles with what one node and its database say to each other.
type wiretap struct {
	// detours has pairs of addresses of equal length. Where the roster has the first, the
	// node reads the second, which gives it a relay of its own to each peer.
	detours [][2]string
	// swallow picks requests. Their transactions go through, but when the database reports
	// the commit, the node gets a reset instead. swallowed counts those.
	swallow   atomic.Pointer[func(request []byte) bool]
	swallowed atomic.Int64
	// watch sees each request before the relay decides whether to hold it.
	watch atomic.Pointer[func(request []byte)]
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(b []byte) (int, error) { return w(b) }

func (w *wiretap) tap() (there, back carrier) {
	var doomed atomic.Bool
	there = func(dst io.Writer, src io.Reader) error {
		return carry(writerFunc(func(request []byte) (int, error) {
			if watch := w.watch.Load(); watch != nil {
				(*watch)(request)
			}
			if picks := w.swallow.Load(); picks != nil && (*picks)(request) {
				doomed.Store(true)
			}
			return dst.Write(request)
		}), src)
	}
	return there, func(dst io.Writer, src io.Reader) error { return w.answer(dst, bufio.NewReader(src), &doomed) }
}

func (w *wiretap) answer(dst io.Writer, src *bufio.Reader, doomed *atomic.Bool) error {
	var pending []byte
	for {
		header, err := src.Peek(5)
		if err != nil {
			return nil
		}
		message := make([]byte, 1+binary.BigEndian.Uint32(header[1:]))
		if _, err := io.ReadFull(src, message); err != nil {
			return nil
		}
		switch message[0] {
		case dataRow:
			for _, detour := range w.detours {
				message = bytes.ReplaceAll(message, []byte(detour[0]), []byte(detour[1]))
			}
		case errorResponse:
			doomed.Store(false)
		case readyForQuery:
			if isIdle := message[5] == 'I'; isIdle && doomed.Load() {
				w.swallowed.Add(1)
				return errSwallowed
			}
		}
		pending = append(pending, message...)
		if src.Buffered() == 0 && (!doomed.Load() || message[0] == readyForQuery) {
			_, _ = dst.Write(pending) // a valve does not fail
			pending = nil
		}
	}
}

// once picks the first request that has a text in it.
func once(text string) func(request []byte) bool {
	var picked atomic.Bool
	return func(request []byte) bool { return bytes.Contains(request, []byte(text)) && !picked.Swap(true) }
}
