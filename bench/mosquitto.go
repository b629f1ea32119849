package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
)

const mosquittoVersion = "2.0.20"

// mosquittoConfig lifts the limits that would throttle the load or drop messages. It saves
// every 30 minutes, and so never here. Root stays root, or it would outlive this program.
const mosquittoConfig = `listener %s %s
allow_anonymous true
user root
persistence true
max_inflight_messages %d
max_queued_messages 0
connection_messages false
`

type mosquitto struct {
	mqttSystem
	program, dir string
}

func (b *bench) mosquittoProgram() string {
	return b.cache("mosquitto-"+mosquittoVersion, "sbin", "mosquitto")
}

func (b *bench) installMosquitto(ctx context.Context) error {
	dir := b.cache("mosquitto-" + mosquittoVersion)
	return installOnce(dir, exec.CommandContext(ctx, "micromamba", "create", "--yes", "--quiet", "--prefix", dir,
		"--channel", "conda-forge", "mosquitto="+mosquittoVersion))
}

func (m *mosquitto) start(ctx context.Context) (*process, error) {
	addresses, err := freeAddresses(1)
	if err != nil {
		return nil, err
	}
	m.address = addresses[0]
	host, port, _ := net.SplitHostPort(m.address)
	config := filepath.Join(m.dir, "mosquitto.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, mosquittoConfig, port, host, depth), 0o644); err != nil {
		return nil, err
	}
	return launch(ctx, exec.Command(m.program, "--config-file", config), filepath.Join(m.dir, "mosquitto.log"), " running")
}
