package credit

import (
	"fmt"
	"testing"
)

func TestLanesThatComeAndGoAreForgotten(t *testing.T) {
	p := NewPool()
	for i := range 1000 {
		c, err := p.Enter("worker", Declaration{Lane: fmt.Sprint("lane-", i)}, 1)
		if err != nil {
			t.Fatal(err)
		}
		c.Depart(0)
		c.Exit(1)
	}
	if len(p.lanes) > 1 {
		t.Errorf("the pool keeps %d lanes", len(p.lanes))
	}
}
