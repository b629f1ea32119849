package httpapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/internal/backup"
	"github.com/cubbymq/cubby/internal/fault"
)

// readBackup returns nil if in is a whole backup.
func readBackup(in io.Reader) error {
	r, err := backup.NewReader(in)
	for err == nil {
		_, err = r.Next()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func TestBackupIsAStreamThatChecksOut(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.send("alice", "a needle")
	file := r.get("/v1/backup").is(http.StatusOK).body
	if err := readBackup(bytes.NewReader(file)); err != nil || !bytes.Contains(file, []byte("a needle")) {
		t.Errorf("got %v and %q", err, file)
	}
	r.do(http.MethodHead, "/v1/backup", "").is(http.StatusOK)
	r.get("/v1/backup", "Origin", "https://example.com").is(http.StatusForbidden)
}

func TestBackupsAreFewAndOneThatFailsIsBrokenOff(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(r *rig) { r.limits.backups = 1 })
	for range 12 { // more than sockets hold
		r.post(alice+"/messages", fmt.Sprintf(`{"body":%q}`, strings.Repeat("x", 2<<20))).is(http.StatusOK)
	}
	slow, err := r.exchange(r.request(http.MethodGet, "/v1/backup", nil))
	if err != nil {
		t.Fatal(err)
	}
	defer slow.Body.Close()
	r.get("/v1/backup").refused(http.StatusTooManyRequests, fault.Overloaded, "backups")
	r.send("bob", "the broker goes on")

	r.broker.Drain()
	if _, err := io.Copy(io.Discard, slow.Body); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("the reply ended with %v", err)
	}
	r.eventually("its place is free", func() bool { return r.api.backups.Load() == 0 })
	r.get("/v1/backup").refused(http.StatusServiceUnavailable, fault.Unavailable)
}

func TestExpiryIsPausedAndResumedAsASetting(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.put(chat, `{}`).has(`{"expiry_paused":false}`)
	r.put(chat, `{"expiry_paused":true}`).has(`{"expiry_paused":true}`)
	r.put(chat, `{"retention":"1h"}`).has(`{"expiry_paused":true}`)
	r.get("/v1/topics").has(`{"topics":[{"expiry_paused":true}]}`)
	r.put(chat, `{"expiry_paused":null}`).has(`{"expiry_paused":false}`)
}

func TestAnEmbeddedBrokerIsTheOneNodeOfItsCluster(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.get("/v1/cluster").has(`{"instance":"` + r.broker.Instance() + `",
		"nodes":[{"id":"local","address":"","version":"1.2.3","state":"active","self":true,"shards":[0,1]}],
		"shards":[{"id":0,"node":"local"},{"id":1,"node":"local"}]}`)
}
