package cli

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
)

// A progress is a bar on standard error, or nothing if that is not a terminal. One
// that cannot be drawn is no reason to stop, so its errors are dropped.
type progress struct{ bar *progressbar.ProgressBar }

// progress starts a bar. A total of -1 is not known.
func (p *printer) progress(total int64, style ...progressbar.Option) progress {
	if file, ok := p.err.(*os.File); !ok || !isTerminal(file) {
		return progress{}
	}
	return progress{progressbar.NewOptions64(total, append(style,
		progressbar.OptionSetWriter(p.err), progressbar.OptionSetWidth(20), progressbar.OptionClearOnFinish(),
		progressbar.OptionShowCount(), progressbar.OptionThrottle(50*time.Millisecond),
		progressbar.OptionSetRenderBlankState(true), // which starts its clock
	)...)}
}

func counting(unit string) []progressbar.Option {
	return []progressbar.Option{progressbar.OptionShowIts(), progressbar.OptionSetItsString(unit)}
}

func countingBytes() []progressbar.Option {
	return []progressbar.Option{progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true)}
}

func (p progress) show(done int64) {
	if p.bar != nil {
		_ = p.bar.Set64(done)
	}
}

func (p progress) label(text string) {
	if p.bar != nil {
		p.bar.Describe(text)
	}
}

func (p progress) erase() {
	if p.bar != nil {
		_ = p.bar.Finish()
	}
}
