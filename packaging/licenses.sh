#!/bin/sh
# Writes to the file $1 the licences and notices of everything that is compiled into cubby.
set -eu
export CGO_ENABLED=0

modules=$(for os in linux darwin; do
	GOOS=$os go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}}@{{.Version}} {{.Dir}}{{end}}{{end}}' ./cmd/cubby || exit
done)

mkdir -p "$(dirname "$1")"
printf 'Go %s\n%s\n' "$(go env GOROOT)" "$modules" | sort -u | while read -r name folder; do
	files=$(find "$folder/" -maxdepth 1 -type f \( -iname 'licen[sc]e*' -o -iname 'copying*' -o -iname 'notice*' -o -iname patents \) | sort)
	if [ -z "$files" ]; then
		echo "$name has no licence in $folder" >&2
		exit 1
	fi
	echo "$files" | while read -r file; do
		printf '\n==== %s: %s\n\n' "$name" "${file##*/}"
		cat "$file"
	done
done > "$1"
