package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/cubbymq/cubby/internal/duration"
	"github.com/cubbymq/cubby/internal/frontend/httpapi"
	"github.com/cubbymq/cubby/internal/frontend/mqtt"
	"github.com/cubbymq/cubby/internal/frontend/rocketmq"
	"github.com/cubbymq/cubby/internal/plaintext"
)

// minMemory catches a size given without its unit.
const minMemory = 8 << 20

func parseFolder(text string) (string, error) {
	if text == "" {
		return "", errors.New("name a folder")
	}
	if strings.Contains(text, "://") {
		return "", errors.New("name a folder, or give a database with --store")
	}
	// No shell expands it in a .env file, or after --data=.
	if rest, ok := strings.CutPrefix(text+"/", "~/"); ok {
		home, err := os.UserHomeDir()
		return filepath.Join(home, rest), err
	}
	return text, nil
}

func parseListen(text string) (string, error) {
	if plaintext.Keyword(text) == "off" {
		return "", nil
	}
	_, port, _ := net.SplitHostPort(text) // no port if it fails
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return "", errors.New("use host:port, such as 127.0.0.1:9000, or off")
	}
	return text, nil
}

func parseAdvertise(text string) (string, error) { return text, rocketmq.CheckAdvertise(text) }

// durationWithin takes its bounds as a user would write them.
func durationWithin(from, to string) func(string) (time.Duration, error) {
	least, leastErr := duration.Parse(from)
	most, mostErr := duration.Parse(to)
	must(errors.Join(leastErr, mostErr))
	return func(text string) (time.Duration, error) {
		span, err := duration.Parse(text)
		if err == nil && (span < least || span > most) {
			return 0, fmt.Errorf("use %s to %s", from, to)
		}
		return span, err
	}
}

func parseKeepAlive(text string) (time.Duration, error) {
	keepAlive, err := duration.Parse(text)
	if err == nil && (keepAlive < time.Second || keepAlive > math.MaxUint16*time.Second || keepAlive%time.Second != 0) {
		return 0, errors.New("use whole seconds, from 1s to 18h")
	}
	return keepAlive, err
}

func parseMaxPacket(text string) (int, error) {
	size, err := parseSize(text)
	if err == nil && (size < 128 || size > mqtt.DefaultMaxPacket) {
		return 0, errors.New("use 128 bytes to 4MiB")
	}
	return int(size), err
}

func parseMemory(text string) (int64, error) {
	size, err := parseSize(text)
	if err == nil && size < minMemory {
		return 0, fmt.Errorf("use at least %dMiB, with a unit, such as 256MiB", minMemory>>20)
	}
	return size, err
}

func parseLevel(text string) (level slog.Level, err error) {
	if level.UnmarshalText([]byte(text)) != nil {
		return 0, errors.New("use debug, info, warn or error")
	}
	return level, nil
}

func parseOrigins(text string) (origins []string, err error) {
	for _, origin := range splitList(text) {
		if err := httpapi.CheckOrigin(origin); err != nil {
			return nil, err
		}
		origins = append(origins, origin)
	}
	return origins, nil
}
