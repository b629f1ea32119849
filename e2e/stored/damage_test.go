//go:build !race

package stored_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"iter"
	"log/slog"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cubbymq/cubby/internal/backup"
	"github.com/cubbymq/cubby/internal/broker"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/store"
	"github.com/cubbymq/cubby/internal/store/storetest"
)

var places = flag.Int("places", 1, "at how many places of each file to flip a bit, and to cut it")

// A specimen is stored data, and what it should hold.
type specimen struct {
	*notes
	folders map[string]folder // by how the broker ended
	backup  []byte
}

func newSpecimen(t *testing.T) (sp specimen) {
	synctest.Test(t, func(t *testing.T) {
		disk, restored := storetest.NewDisk(), storetest.NewDisk()
		s := tell(t, onDisk(disk, nil), "")
		sp = specimen{notes: s.notes, folders: map[string]folder{"power cut": afterPowerCut(disk)}, backup: s.backUp(t)}
		check(t, s.close())
		check(t, restore(sp.backup, onDisk(restored, nil)))
		sp.folders["stop"], sp.folders["restore"] = afterPowerCut(disk), afterPowerCut(restored)
	})
	return sp
}

// injuries yields damaged copies of a file, and nil for one that is gone. They are the same on each run.
func injuries(data []byte) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		more := yield("missing", nil)
		used := len(bytes.TrimRight(data, "\x00 \n")) // the rest is padding
		if used == 0 {
			return
		}
		random := rand.New(rand.NewPCG(1, 2))
		at := slices.Concat(random.Perm(used)[:min(*places, used)], []int{0, used - 1})
		for i := 0; i < len(at) && more; i++ {
			flipped, zeroed := bytes.Clone(data), bytes.Clone(data)
			flipped[at[i]] ^= 1 << random.IntN(8)
			clear(zeroed[at[i]:])
			if more = yield(fmt.Sprint("flipped at ", at[i]), flipped); more && i%4 == 0 {
				more = yield(fmt.Sprint("zeroed from ", at[i]), zeroed)
			} else if more {
				more = yield(fmt.Sprint("cut at ", at[i]), data[:at[i]])
			}
		}
	}
}

func TestADamagedFolderIsRecoveredOrReported(t *testing.T) {
	t.Parallel()
	sp := newSpecimen(t)
	for ending, files := range sp.folders {
		t.Run(ending, func(t *testing.T) {
			t.Parallel()
			if outcome := sp.judge(t, "no damage", files, "none"); outcome != "recovered" {
				t.Fatalf("with no damage, the outcome is %q", outcome)
			}
			for _, kind := range []string{"store.json", "witness", "LOCK", ".log", ".sst", ".blob", "MANIFEST", "marker"} {
				if !strings.Contains(fmt.Sprint(slices.Collect(maps.Keys(files))), kind) {
					t.Fatalf("the folder has no %s", kind)
				}
			}
			for _, name := range slices.Sorted(maps.Keys(files)) {
				outcomes := map[string]int{}
				for injury, data := range injuries(files[name]) {
					damaged := maps.Clone(files)
					if damaged[name] = data; data == nil {
						delete(damaged, name)
					}
					outcomes[sp.judge(t, name+" "+injury, damaged, name)]++
				}
				t.Log(name, len(files[name]), outcomes)
			}
		})
	}
}

// judge starts a broker on files, of which one is damaged, and checks all that it should have.
func (sp *specimen) judge(t *testing.T, what string, files folder, name string) (outcome string) {
	t.Helper()
	var problems []error
	var log bytes.Buffer
	synctest.Test(t, func(*testing.T) {
		time.Sleep(time.Until(sp.Time))
		disk, logger := files.disk(), slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))
		s, err := start(onDisk(disk, logger), "", sp.notes, logger)
		if err != nil {
			outcome = "refused to start"
			if !errors.Is(err, store.ErrCorrupt) || !points(err.Error(), name, files) {
				problems = append(problems, fmt.Errorf("the refusal does not say what is damaged: %w", err))
			}
			storeOpened := !strings.Contains(err.Error(), "open the data folder")
			for name := range files {
				if _, err := disk.Stat(path.Join(dataDir, name)); err != nil && !storeOpened && path.Ext(name) != ".spare" {
					problems = append(problems, fmt.Errorf("the start has removed %s", name))
				}
			}
			return
		}
		failures := s.verify()
		_ = s.close() // which reports damage too
		if outcome = "recovered"; len(failures) > 0 {
			outcome = "refused some requests"
		}
		for _, err := range failures {
			if _, refused := errors.AsType[refusal](err); !refused || !points(err.Error(), name, files) {
				problems = append(problems, err)
			}
		}
		if len(failures) > 0 && !points(log.String(), name, files) {
			problems = append(problems, errors.New("the log does not say what is damaged"))
		}
	})
	if lines := strings.Count(log.String(), "\n"); lines > 10 {
		problems = append(problems, fmt.Errorf("the log has %d lines", lines))
	}
	if len(problems) > 0 {
		t.Errorf("%s: %.1500v\nlog: %.1000s", what, errors.Join(problems...), &log)
	}
	return outcome
}

// points reports whether a message speaks of damage, and of the file. Where that cannot be told,
// the folder will do: for a file that is gone, and those that list Pebble's others.
func points(message, name string, files folder) bool {
	if _, exists := files[name]; path.Dir(name) != "." && (!exists || strings.Contains(name, "MANIFEST")) {
		name = path.Dir(name)
	}
	return strings.Contains(message, "damaged") && strings.Contains(message, name)
}

func TestADamagedBackupIsRefusedAndNotServed(t *testing.T) {
	t.Parallel()
	sp := newSpecimen(t)
	for injury, file := range injuries(sp.backup) {
		synctest.Test(t, func(t *testing.T) {
			disk := storetest.NewDisk()
			err := restore(file, onDisk(disk, nil))
			if !errors.Is(err, backup.ErrDamaged) && !errors.Is(err, backup.ErrCut) && !errors.Is(err, backup.ErrNotBackup) {
				t.Errorf("%s: the restore gave %v", injury, err)
			}
			if disk.Used(dataDir) == 0 {
				return
			}
			if s, err := start(onDisk(disk, nil), "", nil, nil); err == nil {
				t.Errorf("%s: a broker serves what the restore left (%v)", injury, s.close())
			}
		})
	}
}

// A consumer that keeps asking for a damaged message stops its shard each time.
func TestDamageThatIsMetAgainAndAgainIsLoggedOnceAMinute(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		disk := storetest.NewDisk()
		s := mustStart(t, onDisk(disk, nil), "", nil)
		out := text("hurt", "m")
		out.Body = bytes.Repeat([]byte("fragile "), 600) // fills a block
		s.send("chat", out)
		s.send("chat", text("sound", "whole"))
		check(t, s.close())
		files, name := afterPowerCut(disk), ""
		for candidate, data := range files {
			if strings.HasSuffix(candidate, ".blob") {
				name, data[bytes.Index(data, []byte("fragile"))] = candidate, 'F'
			}
		}

		var log bytes.Buffer
		logger := slog.New(slog.NewTextHandler(&log, nil))
		s, err := start(onDisk(files.disk(), logger), "", nil, logger)
		check(t, err)
		defer func() { check(t, s.close()) }()
		for range 100 {
			got, err := s.Receive(s.ctx, s.ask("chat", "agents", "w", "hurt"))
			if len(got.Deliveries) > 0 || err == nil || !points(err.Error(), name, files) {
				t.Fatalf("received %v and %v", got.Deliveries, err)
			}
			pass(time.Second)
		}
		if said := log.String(); strings.Count(said, "\n") > 5 || !points(said, name, files) {
			t.Errorf("the log of 100 seconds is:\n%s", said)
		}
		if err := backup.Write(s.ctx, s.Broker, new(bytes.Buffer)); err == nil || !points(err.Error(), name, files) {
			t.Errorf("a backup gave %v", err)
		}

		pass(time.Minute) // the consumer has gone
		_, err = s.Read(s.ctx, s.name("chat"), "hurt", mailbox.Position{Kind: mailbox.AtOldest}, 1)
		if pass(0); err == nil || !points(err.Error(), name, files) || s.Ready() != nil {
			t.Errorf("a read gave %v, and left the broker with %v", err, s.Ready())
		}
		check(t, s.DeleteMailbox(s.ctx, s.name("chat"), "hurt"))
		s.take(s.ask("chat", "agents", "w", broker.Wildcard), "whole")
		s.backUp(t)
	})
}

// Pebble rewrites a blob file that is mostly deleted, in the background, where no panic can be caught.
func TestADamagedBlobFileIsNotRewritten(t *testing.T) {
	for part, fromEnd := range map[string]int{"none": 0, "footer": 1, "index": 50, "value": 5 << 10} {
		t.Run(part, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				disk := storetest.NewDisk()
				s := mustStart(t, onDisk(disk, nil), "", nil)
				for i := range 100 {
					out := text(fmt.Sprint("box~", 100+i), "m")
					out.Body = make([]byte, 8<<10)
					s.send("chat", out)
				}
				check(t, s.close())
				files := afterPowerCut(disk)
				for name, data := range files {
					if strings.HasSuffix(name, ".blob") && fromEnd > 0 {
						data[len(data)-fromEnd] ^= 1
					}
				}

				var log bytes.Buffer
				hurt := files.disk()
				s = mustStart(t, onDisk(hurt, slog.New(slog.NewTextHandler(&log, nil))), "", nil)
				for i := range 90 {
					check(t, s.DeleteMailbox(s.ctx, s.name("chat"), fmt.Sprint("box~", 100+i)))
				}
				pass(10 * time.Minute)
				s.sendTexts("chat", "sound", "whole")
				s.take(s.ask("chat", "agents", "w", "sound"), "whole")
				if said := log.String(); fromEnd == 0 {
					if used := hurt.Used(dataDir + "/rows"); said != "" || used > 200<<10 {
						t.Errorf("a sound file leaves %d bytes, and the log:\n%s", used, said)
					}
				} else if strings.Count(said, "\n") != 1 || !points(said, ".blob", files) {
					t.Errorf("the log is:\n%s", said)
				}
			})
		})
	}
}
