package mailbox

import (
	"slices"
	"sort"

	"github.com/cubbymq/cubby/internal/codec"
)

// A run is the offsets from up to, but not including, to.
type run struct{ from, to uint64 }

// runs are ascending, and apart from each other.
type runs []run

func (rs *runs) code(c *codec.Coder) {
	var last uint64
	codec.Slice(c, rs, func(c *codec.Coder, r *run) {
		gap, length := r.from-last, r.to-r.from
		codec.Uint(c, &gap)
		if codec.Uint(c, &length); c.Reading() {
			*r = run{last + gap, last + gap + length}
		}
		last = r.to
	})
}

// above returns the runs that have an offset from the given one on.
func (rs runs) above(offset uint64) runs {
	if len(rs) == 0 || rs[len(rs)-1].to <= offset {
		return nil
	}
	return rs[sort.Search(len(rs), func(i int) bool { return rs[i].to > offset }):]
}

// skip returns the first offset, from the given one on, that is in no run.
func (rs runs) skip(offset uint64) uint64 {
	if rest := rs.above(offset); rest != nil && rest[0].from <= offset {
		return rest[0].to
	}
	return offset
}

func (rs runs) has(offset uint64) bool { return rs.skip(offset) > offset }

// adjoins reports whether offset would join one of the runs.
func (rs runs) adjoins(offset uint64) bool { return rs.has(offset+1) || offset > 0 && rs.has(offset-1) }

// count returns how many of their offsets are from one up to another.
func (rs runs) count(from, to uint64) (n uint64) {
	for _, r := range rs.above(from) {
		if r.from >= to {
			break
		}
		n += min(r.to, to) - max(r.from, from)
	}
	return n
}

// gaps calls visit for the stretches from one offset up to another that are in no run.
func (rs runs) gaps(from, to uint64, visit func(from, to uint64)) {
	for _, r := range rs.above(from) {
		if r.from >= to {
			break
		}
		if from < r.from {
			visit(from, r.from)
		}
		from = r.to
	}
	if from < to {
		visit(from, to)
	}
}

func (rs *runs) add(offset uint64) {
	i := len(*rs) - len(rs.above(offset))
	*rs = slices.Insert(*rs, i, run{offset, offset + 1})
	for _, j := range []int{i, i - 1} {
		if list := *rs; j >= 0 && j+1 < len(list) && list[j].to == list[j+1].from {
			list[j].to = list[j+1].to
			*rs = slices.Delete(list, j+1, j+2)
		}
	}
}

// dropBelow forgets the offsets below the given one.
func (rs *runs) dropBelow(offset uint64) {
	if *rs = rs.above(offset); *rs != nil {
		(*rs)[0].from = max((*rs)[0].from, offset)
	}
}
