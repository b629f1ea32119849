package httpapi

import (
	"net/http"
	"time"

	"github.com/cubbymq/cubby/internal/backup"
	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/frontend/httpapi/wire"
)

func (a *api) backup(c *call) error {
	if err := a.broker.CheckExport(c.ctx); err != nil {
		return err
	}
	defer a.backups.Add(-1)
	if a.backups.Add(1) > a.limits.backups {
		return fault.New(fault.Overloaded, "%d backups are being taken, which is the limit; retry when one has ended", a.limits.backups)
	}
	c.w.Header().Set("Content-Type", wire.BackupType)
	if c.r.Method == http.MethodHead {
		return nil
	}
	body := &download{call: c}
	err := backup.Write(c.ctx, a.broker, body)
	if err == nil || !body.begun {
		return err
	}
	// It is too late for a problem. Without its closing chunk, the reply is a
	// failure to any HTTP client, even one that does not look for the end mark.
	a.logger.Warn("a backup was cut short", "error", err)
	c.setWriteDeadline(time.Unix(1, 0))
	return nil
}

// A download is the body of a reply that may fail halfway.
type download struct {
	call  *call
	begun bool
}

func (d *download) Write(data []byte) (int, error) {
	d.begun = true
	if err := d.call.write(data); err != nil {
		return 0, err
	}
	return len(data), nil
}
