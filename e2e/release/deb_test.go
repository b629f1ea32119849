//go:build release

package release

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cubbymq/cubby/e2e/docs"
)

// onRoot begins each script. dpkg works on the folder $ROOT, and so do the package's
// scripts, which it tells by DPKG_ROOT. start does what systemd would with the unit, but
// for its sandbox, and puts the shell's ports in place of the default ones.
const onRoot = `
unit=$ROOT/usr/lib/systemd/system/cubby.service settings=$ROOT/etc/cubby/cubby.env
dpkg() { command dpkg --root="$ROOT" --log="$ROOT/dpkg.log" --force-script-chrootless --force-depends "$@"; }
key() { sed -n "s/^$1=//p" "$unit"; }
id_of() { grep "^$1:" "$ROOT/etc/$2" | cut -d: -f3; }
service_user() { echo setpriv --reuid "$(id_of "$(key User)" passwd)" --regid "$(id_of "$(key Group)" group)" --clear-groups; }
start() {
	mark
	(
		set -a; . "$ROOT$(key EnvironmentFile)"
		CUBBY_DATA=$ROOT$CUBBY_DATA
		cd "$ROOT$(key WorkingDirectory)"; umask "$(key UMask)"
		exec $(service_user) "$ROOT"$(key ExecStart)
	) &
	broker=$!
	await 'Cubby is ready'
}
owners() { stat -c '%a %u %g' "$ROOT"/{etc/cubby,etc/cubby/cubby.env,var/lib/cubby} | sed "s/ $(id_of cubby passwd)/ cubby/g" | paste -sd,; }
`

func TestTheLifeOfThePackage(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Fatal("only root can give files to the service's user, and run the broker as that")
	}
	root, err := os.MkdirTemp("", "cubby-root") // the user could not enter t.TempDir
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(root) })
	shell := docs.NewShell(t, filepath.Join(root, "usr", "bin"))
	shell.Env = append(shell.Env, "ROOT="+root)
	expect := func(script, want string) {
		t.Helper()
		if got := shell.Run(onRoot + script); !strings.Contains(got, want) {
			t.Errorf("%s\nprinted:\n%s\nwant %q", script, got, want)
		}
	}
	const private = "750 0 cubby,640 0 cubby,700 cubby cubby\n"

	source := repository(t)
	install := "dpkg --install " + docs.Quote(release(t, source)) + "/*.deb"
	shell.Run(`chmod 755 "$ROOT"; mkdir -p "$ROOT"/{etc,var/lib/dpkg}`)
	expect(install, "systemctl enable --now cubby")
	expect("owners", private)
	expect(`grep ^cubby: "$ROOT/etc/passwd"`, "nologin")
	expect(`systemctl --root="$ROOT" is-enabled cubby || true`, "disabled")
	// It exits with 0 after some complaints, so any counts.
	if complaints := shell.Run(onRoot + `sed "s|^ExecStart=|&$ROOT|" "$unit" > cubby.service; systemd-analyze verify ./cubby.service`); complaints != "" {
		t.Errorf("systemd-analyze: %s", complaints)
	}
	works(t, filepath.Join(root, "usr", "bin", "cubby"))
	story(t, shell, onRoot+`echo CUBBY_MEMORY=64MiB >> "$settings"; systemctl --root="$ROOT" enable cubby; start`, "stop")

	newShell(t).Run("cd " + docs.Quote(source) + "; git commit -qm Next --allow-empty; git tag v" + second)
	release(t, source)
	expect(install+"; cubby version", "cubby v"+second+" (")
	expect("owners", private)
	expect(`cat "$settings"`, "CUBBY_MEMORY=64MiB")
	expect(`systemctl --root="$ROOT" is-enabled cubby`, "enabled")
	expect("start; cubby tail chat user-42 --no-follow; stop", "(supersede): stop")

	expect(`dpkg --remove cubby; test ! -e "$ROOT/usr/bin/cubby"; cat "$settings"`, "CUBBY_MEMORY=64MiB")
	expect(`find "$ROOT/etc" -name cubby.service | wc -l`, "0")
	expect(`dpkg --purge cubby; test ! -e "$ROOT/etc/cubby"`, "are kept")
	expect(install+"; start; cubby tail chat user-42 --no-follow; cubby backup monday.cubby; stop", "(supersede): stop")

	restore := strings.Replace(docs.Find(t, "docs/operations.md", "sudo -u cubby").Text, "sudo -u cubby", "$(service_user)", 1)
	restore = strings.Replace(restore, "/var/lib", `"$ROOT"/var/lib`, 1)
	expect(`rm -r "$ROOT/var/lib/cubby/data"; `+restore+"\nstart; cubby tail chat user-42 --no-follow; stop", "(supersede): stop")
	expect(`head -n 2 "$ROOT/usr/share/doc/cubby/THIRD_PARTY_LICENSES"`, "==== ")
}
