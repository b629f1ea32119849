//go:build clients

package mqtttest

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

func init() { brokers["mosquitto"] = mosquitto }

// Left to itself, Mosquitto drops messages once 1,000 are queued for a session, and gives
// up root for a user that only its service has.
const mosquittoConfig = `listener %d 127.0.0.1
allow_anonymous true
persistence false
max_queued_messages 100000
set_tcp_nodelay true
user %s
`

func mosquitto(t testing.TB) string {
	t.Helper()
	var log string
	for range 3 { // another program may take the port first
		var address string
		if address, log = tryMosquitto(t); address != "" {
			return address
		}
	}
	t.Fatalf("Mosquitto did not start:\n%s", log)
	return ""
}

func tryMosquitto(t testing.TB) (address, log string) {
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	free, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(err)
	check(free.Close())
	me, err := user.Current()
	check(err)
	config := filepath.Join(t.TempDir(), "mosquitto.conf")
	check(os.WriteFile(config, fmt.Appendf(nil, mosquittoConfig, free.Addr().(*net.TCPAddr).Port, me.Username), 0o600))

	cmd := exec.Command(findMosquitto(t), "-c", config)
	stderr, err := cmd.StderrPipe()
	check(err)
	check(cmd.Start())
	kill := func() { _ = cmd.Process.Kill() }
	t.Cleanup(func() { kill(); _ = cmd.Wait() })
	defer time.AfterFunc(time.Minute, kill).Stop()

	for lines := bufio.NewScanner(stderr); lines.Scan(); log += lines.Text() + "\n" {
		if strings.HasSuffix(lines.Text(), " running") {
			go func() { _, _ = io.Copy(io.Discard, stderr) }()
			return free.Addr().String(), log
		}
	}
	return "", log
}

func findMosquitto(t testing.TB) string {
	_, source, _, _ := runtime.Caller(0)
	for _, name := range []string{filepath.Join(source, "../../../.cache/mosquitto/bin/mosquitto"), "mosquitto", "/usr/sbin/mosquitto"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Fatal("Mosquitto is missing; run make mosquitto")
	return ""
}
