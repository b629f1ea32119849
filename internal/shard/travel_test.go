package shard

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/internal/fault"
	"github.com/cubbymq/cubby/internal/mailbox"
	"github.com/cubbymq/cubby/internal/peer"
)

func TestEveryCommandTravelsOrIsMeantNotTo(t *testing.T) {
	local := []string{"Configure", "Resume", "Replan"}
	files, err := filepath.Glob("*.go")
	if err != nil {
		t.Fatal(err)
	}
	command, found := regexp.MustCompile(`(?m)^func \((?:cmd )?(\w+)\) run\(e \*loop`), 0
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range command.FindAllStringSubmatch(string(text), -1) {
			if found++; (travellers[match[1]] != nil) == slices.Contains(local, match[1]) {
				t.Errorf("%s must either be listed in travel.go, or be for local shards only", match[1])
			}
		}
	}
	if want := len(travellers) + len(local); found != want {
		t.Errorf("found %d commands, want %d", found, want)
	}
}

// setEveryField gives every field a value, so that one which a layout forgets is missed.
func setEveryField(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			setEveryField(v.Field(i))
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		setEveryField(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		setEveryField(v.Index(0))
	case reflect.String:
		v.SetString(strings.Repeat("\xff", 3))
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int, reflect.Int64:
		v.SetInt(-7)
	case reflect.Interface:
		v.Set(reflect.ValueOf(fault.New(fault.MailboxFull, "full")))
	default:
		v.SetUint(7)
	}
}

func TestLayoutsOfTheirOwnKeepEveryField(t *testing.T) {
	for _, list := range []any{&[]Addressed{}, &[]Sent{}, &[]mailbox.Handout{}} {
		setEveryField(reflect.ValueOf(list).Elem())
		arrived := reflect.New(reflect.TypeOf(list).Elem()).Interface()
		raw, err := peer.Encode(list)
		if err == nil {
			err = peer.Decode(raw, arrived)
		}
		if clear(raw); err != nil || !reflect.DeepEqual(arrived, list) {
			t.Errorf("%+v arrived as %+v (%v)", list, arrived, err)
		}
	}
}
