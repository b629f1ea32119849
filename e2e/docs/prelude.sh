# What every script of a Shell begins with. All output goes to the file $LOG.
set -Eeuo pipefail
shopt -s inherit_errexit 2>/dev/null || true # macOS has an older bash
trap 'echo "FAILED: $BASH_COMMAND" >&2' ERR

# The test holds the other end of file 3. If it dies, so does this script's process group.
{ read -r -u 3 || kill -KILL 0; } &

export CUBBY_HTTP=127.0.0.1:$HTTP_PORT CUBBY_GRPC=127.0.0.1:$GRPC_PORT CUBBY_MQTT=127.0.0.1:$MQTT_PORT
export CUBBY_SERVER=http://$CUBBY_HTTP

# A refusal is a failure.
curl() { command curl --fail-with-body --no-progress-meter "$@"; }
mosquitto_pub() { command mosquitto_pub -h 127.0.0.1 -p "$MQTT_PORT" "$@"; }
mosquitto_sub() { command mosquitto_sub -h 127.0.0.1 -p "$MQTT_PORT" "$@"; }

# mark has await pass over what has been printed so far.
marked=0
mark() {
	local log=$(<"$LOG")
	marked=${#log}
}

# await TEXT returns once that has been printed, and retry COMMAND once that succeeds.
# Either fails after $PATIENCE seconds.
await() { retry printed "$1"; }
printed() {
	local log=$(<"$LOG")
	[[ ${log:marked} == *"$1"* ]]
}
retry() {
	local deadline=$((SECONDS + ${PATIENCE:-240}))
	until "$@"; do
		if ((SECONDS > deadline)); then
			echo "FAILED: $*" >&2
			exit 1
		fi
		sleep 0.1
	done
}

# serve starts a broker, and stop ends the last one that was started.
serve() {
	mark
	cubby serve "$@" &
	broker=$!
	await 'Cubby is ready'
}
stop() {
	kill "$broker"
	wait "$broker"
}

# as_root has the next broker ask for keys, and signs in to it.
as_root() {
	export CUBBY_ROOT_SECRET=a-root-secret-only-for-tests CUBBY_KEY=root
	export CUBBY_SECRET=$CUBBY_ROOT_SECRET
}

# fill TEMPLATE prints a file of testdata, with the file NAME in place of each line @NAME.
fill() {
	local line
	while IFS= read -r line; do
		if [[ $line == @* ]]; then cat "${line#@}"; else printf '%s\n' "$line"; fi
	done <"$REPO/e2e/docs/testdata/$1"
}
