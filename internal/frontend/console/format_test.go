package console

import (
	"math"
	"testing"
	"time"
)

func TestFormats(t *testing.T) {
	for _, c := range [][2]string{
		{number(999), "999"}, {number(1_000_000), "1,000,000"}, {number(-123_456), "-123,456"},
		{size(1023), "1023 B"}, {size(1536), "1.5 KiB"}, {size(4 << 20), "4 MiB"}, {size(math.MaxInt64), "8 EiB"},
		{share(1, 8), "12.5%"}, {share(0, 0), "0.0%"},
		{span(-time.Second), "0s"}, {span(119 * time.Second), "1m"}, {span(47 * time.Hour), "47h"}, {span(72 * time.Hour), "3d"},
		{sentence("topic is gone"), "Topic is gone."}, {sentence("rate_limit is low"), "rate_limit is low."},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
