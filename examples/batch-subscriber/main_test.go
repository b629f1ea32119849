//go:build postgres

package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/cubbymq/cubby/internal/mqtttest"
	"github.com/cubbymq/cubby/internal/store/pgstore/pgtest"
)

const asProgram = "BATCH_SUBSCRIBER_TEST_CHILD"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		time.AfterFunc(5*time.Minute, func() { os.Exit(1) }) // in case the test has died
		main()
		return
	}
	m.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for ", what)
		}
	}
}

func TestKilledAtRandomItLosesNothing(t *testing.T) {
	mqtttest.EachBroker(t, func(t *testing.T, broker string) { killAtRandom(t, broker, "sensors/#", "sensors/") })
}

func TestKilledAtRandomItLosesNothingFromMailboxes(t *testing.T) {
	t.Parallel()
	killAtRandom(t, mqtttest.Cubby(t).MQTTAddr(), "$share/store/$cubby/sensors/+", "$cubby/sensors/")
}

func killAtRandom(t *testing.T, broker, filter, prefix string) {
	const rounds, sensors, perRound = 12, 50, 6
	database := pgtest.Database(t)
	db, err := pgx.Connect(t.Context(), database)
	check(t, err)
	defer db.Close(t.Context())
	stored := func() (n int) {
		check(t, db.QueryRow(t.Context(), "SELECT count(*) FROM readings WHERE value = seq / 2.0").Scan(&n))
		return n
	}
	publisher, err := mqtttest.NewPublisher(broker)
	check(t, err)
	defer publisher.Close()

	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	check(t, err)
	defer log.Close()
	logged := func() string {
		text, err := os.ReadFile(log.Name())
		check(t, err)
		return string(text)
	}
	defer func() { t.Log(logged()) }()
	start := func() *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-broker", broker, "-filter", filter)
		cmd.Env, cmd.Stderr = append(os.Environ(), asProgram+"=1", "DATABASE_URL="+database), log
		check(t, cmd.Start())
		return cmd
	}
	kill := func(cmd *exec.Cmd) {
		check(t, cmd.Process.Kill())
		if _ = cmd.Wait(); cmd.ProcessState.Exited() {
			t.Fatal("it ended by itself: ", cmd.ProcessState)
		}
	}

	// The first run makes the session and the table. Slow commits widen the moment in
	// which an ack that came too early would lose a message.
	first := start()
	await(t, "the subscription", func() bool { return strings.Contains(logged(), "subscribed") })
	kill(first)
	_, err = db.Exec(t.Context(), `
		CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.02); RETURN NULL; END';
		CREATE TRIGGER dawdle BEFORE INSERT ON readings EXECUTE FUNCTION dawdle()`)
	check(t, err)
	check(t, publisher.Publish(prefix+"s0", 1, "gibberish"))

	sent, interrupted := 0, 0
	for round := range rounds {
		var publishing errgroup.Group
		for sensor := range sensors {
			publishing.Go(func() error {
				for seq := round * perRound; seq < (round+1)*perRound; seq++ {
					if err := publisher.Publish(fmt.Sprint(prefix, "s", sensor), 1, fmt.Sprintf(`{"seq":%d,"value":%v}`, seq, float64(seq)/2)); err != nil {
						return err
					}
				}
				return nil
			})
		}
		check(t, publishing.Wait())
		sent += sensors * perRound

		before, cmd := stored(), start()
		await(t, "a commit", func() bool { return stored() > before })
		time.Sleep(rand.N(40 * time.Millisecond))
		kill(cmd)
		// PostgreSQL would finish the dead program's statement, and so hide an early ack.
		_, err = db.Exec(t.Context(), "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()")
		check(t, err)
		if stored() < sent {
			interrupted++
		}
	}
	if interrupted == 0 {
		t.Error("no kill came while there was work left")
	}

	subscriptions, last := strings.Count(logged(), "subscribed"), start()
	await(t, "the last run", func() bool { return strings.Count(logged(), "subscribed") > subscriptions })
	await(t, fmt.Sprint("all ", sent, " readings"), func() bool { return stored() == sent })
	check(t, last.Process.Signal(syscall.SIGTERM))
	check(t, last.Wait())
	t.Logf("%d of %d kills came with work left", interrupted, rounds)
}
