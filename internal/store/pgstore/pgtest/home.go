//go:build unix

package pgtest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"
)

// binVariable names the folder of PostgreSQL's programs.
const binVariable = "CUBBY_POSTGRES_BIN"

// janitorScript waits for its input to close, which happens at the latest when
// this process ends, and then clears up.
const janitorScript = `read -r _; "$0" stop --pgdata=data --mode=immediate; cd / && rm -rf "$1"`

// A home is a server's temporary folder, and the means to run programs in it.
type home struct {
	bin, dir string
	owner    *syscall.Credential // nil unless this process is root, which PostgreSQL refuses to be
	// remove deletes the folder, once.
	remove func() error
}

func newHome() (_ *home, err error) {
	h := &home{}
	if h.bin, err = findPrograms(); err != nil {
		return nil, err
	}
	if h.owner, err = unprivileged(); err != nil {
		return nil, err
	}
	if h.dir, err = os.MkdirTemp("", "cubby-postgres-"); err != nil {
		return nil, err
	}
	janitor := h.command("/bin/sh", "-c", janitorScript, h.program("pg_ctl"), h.dir)
	var leash io.Closer
	if err = h.own(h.dir); err == nil {
		leash, err = janitor.StdinPipe()
	}
	if err == nil {
		err = janitor.Start()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("prepare %s for PostgreSQL: %w", h.dir, err), os.Remove(h.dir))
	}
	h.remove = sync.OnceValue(func() error { return errors.Join(leash.Close(), janitor.Wait(), os.RemoveAll(h.dir)) })
	return h, nil
}

func (h *home) path(name string) string    { return filepath.Join(h.dir, name) }
func (h *home) program(name string) string { return filepath.Join(h.bin, name) }

func (h *home) own(path string) error {
	if h.owner == nil {
		return nil
	}
	return os.Chown(path, int(h.owner.Uid), int(h.owner.Gid))
}

func (h *home) write(name, text string) error {
	if err := os.WriteFile(h.path(name), []byte(text), 0o600); err != nil {
		return err
	}
	return h.own(h.path(name))
}

// command keeps the program from the user's PG variables, and from the terminal's signals.
func (h *home) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = h.dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + h.dir, "LC_ALL=C"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: h.owner, Setpgid: true}
	return cmd
}

func (h *home) run(name string, args ...string) error {
	output, err := h.command(h.program(name), args...).CombinedOutput()
	if errors.Is(err, os.ErrPermission) && h.owner != nil {
		return fmt.Errorf("%w: PostgreSQL runs as the user nobody, who must be able to reach %s and %s", err, h.bin, h.dir)
	}
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", name, err, output)
	}
	return nil
}

func unprivileged() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, fmt.Errorf("PostgreSQL does not run as root, and there is no user to run it as: %w", err)
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}

// findPrograms returns the folder of PostgreSQL's programs. postgres.mk looks in the same places.
func findPrograms() (string, error) {
	if dir := os.Getenv(binVariable); dir != "" {
		if !hasServer(dir) {
			return "", fmt.Errorf("%s is %s, which has no initdb: name the folder of PostgreSQL's server programs", binVariable, dir)
		}
		return filepath.Abs(dir)
	}
	var places []string
	for dir, _ := os.Getwd(); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		places = append(places, filepath.Join(dir, ".cache", "postgres", "bin"))
		if _, err := os.Stat(filepath.Join(dir, "postgres.mk")); err == nil {
			break
		}
	}
	debian, _ := filepath.Glob("/usr/lib/postgresql/[1-9][0-9]/bin")
	slices.SortFunc(debian, func(a, b string) int { return cmp.Compare(b, a) })
	places = append(places, debian...)
	if initdb, err := exec.LookPath("initdb"); err == nil {
		places = append(places, filepath.Dir(initdb))
	}
	if i := slices.IndexFunc(places, hasServer); i >= 0 {
		return places[i], nil
	}
	return "", fmt.Errorf(`no PostgreSQL server is installed: run "make postgres", or set %s to the folder that has initdb`, binVariable)
}

func hasServer(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "initdb"))
	return err == nil
}
