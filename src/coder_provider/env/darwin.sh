#!/bin/sh
# Downloads the Coder agent and replaces this shell with it.

export CODER_AGENT_URL="${ACCESS_URL}"
export CODER_AGENT_AUTH="${AUTH_TYPE}"
url="${ACCESS_URL}bin/coder-darwin-@ARCH@"

say() {
	echo "coder bootstrap: $*" >&2
}

fail() {
	say "$2"
	say "the agent did not start; waiting 24 hours so that this machine can be inspected"
	sleep 86400
	exit "$1"
}

directory=$(mktemp -d "${TMPDIR:-/tmp}/coder.XXXXXX") || fail 1 "cannot create a directory for the agent"
cd "$directory" || fail 1 "cannot enter $directory"

until curl -fsSLg --compressed --speed-time 120 -o coder "$url"; do
	say "cannot download $url; trying again in 30 seconds"
	sleep 30
done
chmod +x coder || fail 1 "cannot make $PWD/coder executable"

version=$(./coder --version)
case $(echo "$version" | head -n 1) in
*Coder*) ;;
*) fail 2 "$url is not the Coder agent; --version printed: $version" ;;
esac

exec ./coder agent
