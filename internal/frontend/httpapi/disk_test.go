package httpapi

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/store/storetest"
)

func (r *rig) sendUntilAccepted(request string) {
	r.t.Helper()
	r.eventually("a send is accepted", func() bool { return r.post(alice+"/messages", request).status == http.StatusOK })
}

func TestNearlyFullDiskRefusesSendsAndTakesAcks(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.send("alice", "A")
	a := r.receive(`{}`, "A")[0]

	r.disk.SetFree(32 << 20)
	// The store takes a moment to notice, and accepts sends until it does.
	accepted := 0
	r.eventually("a send is refused", func() bool {
		res := r.post(alice+"/messages", `{"body":"B"}`)
		if res.status == http.StatusOK {
			accepted++
			return false
		}
		if res.refused(503, fault.DiskFull, "disk"); res.header.Get("Retry-After") == "" {
			t.Error("want Retry-After")
		}
		return true
	})
	r.settle("ack", a).equals(settledOK)

	r.disk.SetFree(storetest.Capacity)
	r.sendUntilAccepted(`{"body":"C","request_id":"c"}`)
	r.powerCut()
	r.get(alice).has(fmt.Sprintf(`{"messages":%d,"groups":[{"head":1}]}`, accepted+2))
}

func TestMetricsShowAFullDiskThoughNobodySends(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	shows := func(line string) func() bool {
		return func() bool { return strings.Contains(string(r.get("/metrics").body), "\n"+line+"\n") }
	}
	r.get("/metrics").hasLines("cubby_disk_full 0")

	r.disk.SetFree(32 << 20)
	r.eventually("the disk shows as full", shows("cubby_disk_full 1"))
	r.disk.SetFree(storetest.Capacity)
	r.eventually("the disk shows as having room", shows("cubby_disk_full 0"))
}

func TestBrokenDiskLosesNothingAccepted(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*storetest.Disk){
		"no space at all": func(disk *storetest.Disk) { disk.SetFree(0) },
		"failing syncs":   func(disk *storetest.Disk) { disk.FailSyncs(syscall.EIO) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.send("alice", "A")
			const b = `{"body":"B","request_id":"b"}`

			spoil(r.disk)
			r.post(alice+"/messages", b).is(503)
			r.post(alice+"/messages", b).is(503)
			r.get("/healthz").is(200)
			r.get("/metrics").hasLines(`cubby_http_requests_total{route="POST /v1/topics/{topic}/mailboxes/{mailbox}/messages",status="503"} 2`)

			r.disk.SetFree(storetest.Capacity)
			r.disk.FailSyncs(nil)
			r.sendUntilAccepted(b)
			r.eventually("the broker is ready", func() bool { return r.get("/readyz").status == http.StatusOK })
			r.powerCut()
			r.get(alice + "/messages").has(`{"messages":[{"body":"A"},{"body":"B"}]}`)
		})
	}
}
