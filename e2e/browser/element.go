//go:build browser

package browser

import (
	"fmt"
	"slices"
	"strings"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// Keys for [Page.Press], beside those that type their character.
const (
	Enter = kb.Enter
	Tab   = kb.Tab
)

// aim finds a point at which the pointer would be on an element. A live page may move before
// the click arrives, so a click that lands elsewhere is swallowed.
const aim = `selector => {
	const element = document.querySelector(selector);
	if (!element) throw 'is not there';
	element.scrollIntoView({block: 'center', inline: 'nearest', behavior: 'instant'});
	const box = element.getClientRects()[0];
	if (!box || element.disabled) throw 'is hidden or disabled';
	const x = box.left + box.width / 2, y = box.top + box.height / 2;
	if (!element.contains(document.elementFromPoint(x, y))) throw 'is covered';
	window.aimOfTest?.abort();
	const aim = window.aimOfTest = new AbortController();
	addEventListener('click', event => {
		if (event.target.closest(selector)) return aim.abort();
		event.preventDefault();
		event.stopImmediatePropagation();
	}, {capture: true, signal: aim.signal});
	return [x, y];
}`

// Click clicks the first element that matches, once a user could.
func (p *Page) Click(selector string) {
	p.t.Helper()
	p.await(func() error {
		at, err := try[[2]float64](p, aim, selector)
		if err != nil {
			return fmt.Errorf("click %s: %w", selector, err)
		}
		p.do(chromedp.MouseClickXY(at[0], at[1]))
		// This fails only if the click has led away.
		if missed, _ := try[bool](p, "() => window.aimOfTest?.signal.aborted === false"); missed {
			return fmt.Errorf("the clicks on %s land elsewhere", selector)
		}
		return nil
	})
}

// Follow clicks a link or a button that leads to another page, and returns its status.
func (p *Page) Follow(selector string) int {
	p.t.Helper()
	return p.Leave(func() { p.t.Helper(); p.Click(selector) })
}

// Press presses a key for each character, wherever the focus is.
func (p *Page) Press(keys string) {
	p.t.Helper()
	for _, key := range keys {
		events := kb.Encode(key)
		down, up := events[0], events[len(events)-1]
		// As on a keyboard, the character is part of the key's way down, so a page can prevent it.
		down.Text = events[len(events)-2].Text
		command(p, input.DispatchKeyEvent, *down)
		command(p, input.DispatchKeyEvent, *up)
	}
}

// Fill clicks a field and replaces its text, as pasting does.
func (p *Page) Fill(selector, text string) {
	p.t.Helper()
	p.Click(selector)
	p.do(chromedp.KeyEvent("a", chromedp.KeyModifiers(chromedp.ModifierCtrl)))
	if text == "" {
		p.Press(kb.Backspace)
	} else {
		command(p, input.InsertText, input.InsertTextParams{Text: text})
	}
}

// Choose moves a select to the option with a value, by the arrow keys.
func (p *Page) Choose(selector, value string) {
	p.t.Helper()
	place := Eval[int](p, `(selector, value) => {
		const select = document.querySelector(selector);
		select.focus();
		return [...select.options].findIndex(option => option.value === value);
	}`, selector, value)
	if place < 0 {
		p.t.Fatalf("%s has no option %q", selector, value)
	}
	p.Press(kb.Home + strings.Repeat(kb.ArrowDown, place))
	p.Want(selector, value)
}

const readTexts = `selector => [...document.querySelectorAll(selector)].filter(e => e.checkVisibility())
	.map(e => e.matches('input, select, textarea') ? e.value : e.textContent.trim())`

// Want waits until the visible elements that match have exactly these texts, or as fields
// these values. With no text, it waits until there is no such element.
func (p *Page) Want(selector string, texts ...string) {
	p.t.Helper()
	p.await(func() error {
		got, err := try[[]string](p, readTexts, selector)
		if err == nil && !slices.Equal(got, texts) {
			return fmt.Errorf("%s has %q, want %q", selector, got, texts)
		}
		return err
	})
}

// See waits until a visible element matches and has all the parts in its text, and returns that.
func (p *Page) See(selector string, parts ...string) (text string) {
	p.t.Helper()
	p.await(func() error {
		got, err := try[[]string](p, readTexts, selector)
		if err != nil {
			return err
		}
		for _, text = range got {
			if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) }) {
				return nil
			}
		}
		return fmt.Errorf("%s has %q, want one with %q", selector, got, parts)
	})
	return text
}
