#!/bin/sh
# Downloads the Coder agent and replaces this shell with it.

export CODER_AGENT_URL="${ACCESS_URL}"
export CODER_AGENT_AUTH="${AUTH_TYPE}"
url="${ACCESS_URL}bin/coder-linux-@ARCH@"

say() {
	echo "coder bootstrap: $*" >&2
}

fail() {
	say "$2"
	say "the agent did not start; waiting 24 hours so that this machine can be inspected"
	sleep 86400
	exit "$1"
}

have() {
	command -v "$1" >/dev/null 2>&1
}

download() {
	# An agent from an earlier start may still be running from this file.
	rm -f coder
	if have curl; then
		curl -fsSLg --compressed --speed-time 120 -o coder "$url"
	elif have wget; then
		wget -q -O coder "$url"
	elif have busybox; then
		busybox wget -q -O coder "$url"
	else
		fail 127 "found none of curl, wget and busybox to download $url"
	fi
}

# Tells whether the named capability set of this process holds CAP_NET_ADMIN, which is bit 12.
holds_net_admin() {
	while read -r name mask; do
		if [ "$name" = "$1:" ]; then
			return $((!(0x$mask >> 12 & 1)))
		fi
	done </proc/self/status
	return 1
}

grant_net_admin() {
	if [ "$(id -u)" = 0 ]; then
		holds_net_admin CapEff
	else
		# A file that asks for more than the bounding set allows could not be run at all.
		holds_net_admin CapBnd && sudo -n setcap CAP_NET_ADMIN=+ep coder
	fi
}

directory=${BINARY_DIR:-$(mktemp -d "${TMPDIR:-/tmp}/coder.XXXXXX")}
mkdir -p "$directory" || fail 1 "cannot create a directory for the agent"
cd "$directory" || fail 1 "cannot enter $directory"

until download; do
	say "cannot download $url; trying again in 30 seconds"
	sleep 30
done
chmod +x coder || fail 1 "cannot make $PWD/coder executable"

if [ -n "${USE_CAP_NET_ADMIN:-}" ] && ! grant_net_admin; then
	say "warning: the agent runs without CAP_NET_ADMIN, so its network may be slower"
fi

version=$(./coder --version)
case $(echo "$version" | head -n 1) in
*Coder*) ;;
*) fail 2 "$url is not the Coder agent; --version printed: $version" ;;
esac

exec ./coder agent
