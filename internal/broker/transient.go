package broker

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/cubbymq/cubby/internal/store"
)

// transientMark comes between the label and the run in a transient consumer's name.
const transientMark = "@transient:"

// RunID tells this run of this broker from any other. In a cluster it is the node's id.
func (b *Broker) RunID() string {
	if b.node != nil {
		return b.node.ID()
	}
	return b.runID
}

// TransientName returns a new name for a consumer that cannot outlive this run, such as
// one that stands for a connection. When the run is over or the consumer falls silent, it
// is dismissed as if it had called [Broker.Leave]. Any label will do; it is for operators.
func (b *Broker) TransientName(label string) string {
	suffix := fmt.Sprintf("%s%s:%d", transientMark, b.RunID(), b.transients.Add(1))
	label = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return '_'
		}
		return r
	}, label)
	return strings.ToValidUTF8(label[:min(len(label), maxIDBytes-len(suffix))], "") + suffix
}

// runOf returns the run that a consumer is tied to, if it is transient.
func runOf(consumer string) (run string, isTransient bool) {
	at := strings.LastIndex(consumer, transientMark)
	if at < 0 {
		return "", false
	}
	run, _, isTransient = strings.Cut(consumer[at+len(transientMark):], ":")
	return run, isTransient
}

// isOrphan reports whether a consumer is tied to a run that is over.
func (b *Broker) isOrphan(consumer string) bool {
	run, isTransient := runOf(consumer)
	if !isTransient || run == b.RunID() {
		return false
	}
	return b.node == nil || !slices.ContainsFunc(b.node.View().Nodes, func(n store.Node) bool { return n.ID == run })
}
