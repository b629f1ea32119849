package shard

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"weak"

	"github.com/cubbymq/cubby/internal/store"
)

type emptyTable struct{ store.Table }

func (emptyTable) Scan(store.Span, func(key, value []byte) bool) error { return nil }

func TestAViewShowsItsSpanAsItWas(t *testing.T) {
	for _, n := range []int{0, 1, fewChanges, fewChanges + 1, 10 * fewChanges} {
		e := &loop{rows: newRows()}
		var want []string
		for i := range n {
			e.putRow(fmt.Appendf(nil, "b%04d", i), []byte("old"))
			want = append(want, fmt.Sprintf("b%04d=old", i))
		}
		e.putRow(key("a"), []byte("before"))
		e.putRow(key("c"), []byte("after"))
		v := e.rows.view(key("b").span())
		e.clearRows(key("b"))
		e.putRow(key("b0000"), []byte("new"))

		var got []string
		noError(t, v.scan(emptyTable{}, func(k, value []byte) bool {
			got = append(got, fmt.Sprintf("%s=%s", k, value))
			return true
		}))
		if !slices.Equal(got, want) {
			t.Errorf("a view of %d changes shows %q", n, got)
		}
	}
}

func TestAViewOfAFewRowsDoesNotKeepTheOthers(t *testing.T) {
	e, other := &loop{rows: newRows()}, new([1 << 10]byte)
	e.putRow(key("a"), other[:])
	e.putRow(key("b"), []byte("seen"))
	v, kept := e.rows.view(key("b").span()), weak.Make(other)
	e.rows.take(&store.Writes{})
	e.rows.saved()
	if runtime.GC(); kept.Value() != nil {
		t.Error("a row that has been saved is still in memory")
	}
	runtime.KeepAlive(v)
	runtime.KeepAlive(e)
}
