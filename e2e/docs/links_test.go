package docs

import (
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

var (
	link    = regexp.MustCompile(`\B\[[^\]]*\]\(([^):]+)\)`) // a URL has a colon
	heading = regexp.MustCompile(`(?m)^#+ (.*)`)
	// unanchored matches what an anchor leaves out of its heading.
	unanchored = regexp.MustCompile(`[^\w -]`)
)

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, page := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(Read(t, page), -1) {
			file, anchor, _ := strings.Cut(match[1], "#")
			target := page
			if file != "" {
				target = path.Join(path.Dir(page), file)
			}
			if _, err := os.Stat(Path(t, target)); err != nil || anchor != "" && !hasAnchor(Read(t, target), anchor) {
				t.Errorf("%s links to %s, which is not there", page, match[1])
			}
		}
	}
}

func hasAnchor(text, anchor string) bool {
	for _, match := range heading.FindAllStringSubmatch(text, -1) {
		if strings.ReplaceAll(strings.ToLower(unanchored.ReplaceAllString(match[1], "")), " ", "-") == anchor {
			return true
		}
	}
	return false
}
