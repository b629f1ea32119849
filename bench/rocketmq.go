package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
)

// The ports are fixed, since nothing else lives in RocketMQ's network namespace.
const (
	rocketMQJars  = "rocketmq-5.5.0"
	rocketMQNames = "127.0.0.1:9876"
	rocketMQStore = "127.0.0.1:10911"
	rocketMQProxy = "127.0.0.1:8081"
)

// The last four settings lift limits that would refuse sends.
const rocketMQBrokerConfig = `brokerName=broker-a
brokerIP1=127.0.0.1
brokerIP2=127.0.0.1
listenPort=10911
flushDiskType=SYNC_FLUSH
syncFlushTimeout=30000
diskMaxUsedSpaceRatio=95
brokerFastFailureEnable=false
osPageCacheBusyTimeOutMills=30000
`

// RocksDB spares it a file for each lite topic.
const rocketMQLiteConfig = `storeType=defaultRocksDB
enableLmq=true
enableMultiDispatch=true
`

// By default a consumer that holds 100 messages is refused more, and then pauses.
const rocketMQProxyConfig = `{"rocketMQClusterName": "DefaultCluster", "grpcServerPort": 8081, "maxLiteRenewNumPerChannel": 100000}`

func (b *bench) installRocketMQ(ctx context.Context) error {
	return b.installJars(ctx, "server", rocketMQJars)
}

// installJars fetches what a pom.xml under bench/rocketmq names.
func (b *bench) installJars(ctx context.Context, pom, name string) error {
	return installOnce(b.cache(name), exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet",
		"--file", filepath.Join(b.root, "bench", "rocketmq", pom, "pom.xml"),
		"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies",
		"-DincludeScope=runtime", "-DoutputDirectory="+b.cache(name)))
}

// startRocketMQ runs a name server, a broker and a proxy. For a normal topic the broker is inside
// the proxy, which saves a hop; lite topics do not work that way. The proxy listens on every interface and has no setting against that, so all
// of them run in a network namespace that has only loopback.
func (b *bench) startRocketMQ(ctx context.Context, s *stockServer) error {
	holder, err := launch(ctx, exec.Command("unshare", "--map-root-user", "--net", "sh", "-c",
		`PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && echo isolated && exec sleep 3600`), filepath.Join(s.dir, "namespace.log"), "isolated")
	if err != nil {
		return fmt.Errorf("RocketMQ needs a network namespace, and so unshare, nsenter, ip and the right to make user namespaces: %w", err)
	}
	s.helpers = append(s.helpers, holder)
	s.endpoint = rocketMQProxy
	s.enter = []string{"nsenter", "--target", strconv.Itoa(holder.cmd.Process.Pid), "--user", "--net", "--preserve-credentials"}

	brokerConfig := rocketMQBrokerConfig
	if !s.isNormal() {
		brokerConfig += rocketMQLiteConfig
	}
	for name, text := range map[string]string{"broker.conf": brokerConfig, "proxy.json": rocketMQProxyConfig} {
		if err := os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o644); err != nil {
			return err
		}
	}
	// A short warm-up would end in the middle of the optimizing compiler's work, when the code is slowest.
	serverJIT := fullJIT
	if b.quick {
		serverJIT = quickJIT
	}
	command := func(jit, class string, args ...string) *exec.Cmd {
		return s.java(ctx, b.cache(rocketMQJars), slices.Concat([]string{
			jit, "-Drocketmq.home.dir=" + s.dir, "-Drocketmq.namesrv.addr=" + rocketMQNames,
			"--add-opens=java.base/java.nio=ALL-UNNAMED", "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED",
			"--add-opens=java.base/jdk.internal.ref=ALL-UNNAMED", "org.apache.rocketmq." + class,
		}, args)...)
	}
	serve := func(name, ready string, cmd *exec.Cmd) error {
		p, err := launch(ctx, cmd, filepath.Join(s.dir, name+".log"), ready)
		if err == nil {
			s.processes = append(s.processes, p)
		}
		return err
	}
	// The tool exits with 0 whatever happens, so only its output tells.
	admin := func(args ...string) error {
		cmd := command(quickJIT, "tools.command.MQAdminStartup", append(args, "-b", rocketMQStore)...)
		if output, err := cmd.CombinedOutput(); err != nil || !bytes.Contains(output, []byte(" success.")) {
			return errors.Join(fmt.Errorf("mqadmin %s failed:\n%s", args[0], tail(output)), err)
		}
		return nil
	}

	if err := serve("namesrv", "boot success", command(quickJIT, "namesrv.NamesrvStartup")); err != nil {
		return err
	}
	if s.isNormal() {
		proxy := command(serverJIT, "proxy.ProxyStartup", "-pm", "local", "-bc", "broker.conf", "-pc", "proxy.json", "-n", rocketMQNames)
		if err := serve("proxy", "startup successfully", proxy); err != nil {
			return err
		}
		return errors.Join(admin("updateTopic", "-t", topic, "-a", "+message.type=NORMAL"), admin("updateSubGroup", "-g", group))
	}
	if err := serve("broker", "boot success", command(serverJIT, "broker.BrokerStartup", "-c", "broker.conf", "-n", rocketMQNames)); err != nil {
		return err
	}
	if err := admin("updateTopic", "-t", topic, "-a", "+message.type=LITE"); err != nil {
		return err
	}
	// A consumer with more events waiting than the default allows has the rest put off for seconds.
	if err := admin("updateSubGroup", "-g", group, "-o", "true",
		"--attributes", "+lite.bind.topic="+topic+",+lite.sub.client.max.event.cnt=100000"); err != nil {
		return err
	}
	return serve("proxy", "startup successfully", command(serverJIT, "proxy.ProxyStartup", "-pc", "proxy.json", "-n", rocketMQNames))
}
