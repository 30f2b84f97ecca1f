# shellcheck shell=bash
# Set-up for the check scripts, which source this from the top of the repository.

shopt -s inherit_errexit

source scripts/lib/assert.sh

scratch=$(mktemp -d)
background=()

clean_up() {
  ((${#background[@]} == 0)) || kill "${background[@]}" 2>/dev/null || true
  wait
  rm -rf "$scratch"
}
trap clean_up EXIT

# need PROGRAM:PACKAGE...
need() {
  local pair
  for pair; do
    command -v "${pair%:*}" >/dev/null || die "this check needs ${pair%:*}: install ${pair#*:}"
  done
}

need_root() { ((EUID == 0)) || die "this check needs root, for namespaces and cgroups"; }

# Prints the path of a debug binary. Building it as the tests do reuses what they have compiled.
debug_binary() {
  cargo build --locked --quiet --bin provisionerd --test e2e
  realpath "${CARGO_TARGET_DIR:-target}/debug/provisionerd"
}

# Prints the path of a minimal Debian with these packages, which is kept for later runs.
debian_root() {
  local IFS=+ suite=${DEBIAN_SUITE:-bookworm} root
  root=$(scripts/tools --only)/roots/$*${DEBIAN_SUITE:+@$suite}
  if [[ ! -d $root ]]; then
    need debootstrap:debootstrap
    rm -rf "$root.partial"
    mkdir -p "$root.partial"
    IFS=,
    unshare --mount debootstrap --variant=minbase --include="$*" "$suite" "$root.partial" >"$scratch/debootstrap.log" ||
      die "debootstrap: $(tail "$scratch/debootstrap.log")"
    mv "$root.partial" "$root"
  fi
  printf '%s\n' "$root"
}

# The checks that boot a Debian share this one.
bootable_root() { debian_root systemd dbus sudo ca-certificates; }

# boot ROOT SCRIPT: boots ROOT's own systemd without a network, and has it run its /check/SCRIPT.
boot() {
  local root=$1 status=0
  cat >"$root/etc/systemd/system/check.service" <<END
[Unit]
Wants=dbus.service
After=dbus.service
SuccessAction=exit
FailureAction=exit
[Service]
Type=oneshot
WorkingDirectory=/check
ExecStart=/check/$2
StandardOutput=truncate:/check/log
END

  timeout 600 scripts/lib/jail systemd-nspawn --quiet --directory "$root" --register=no --keep-unit \
    --private-network --link-journal=no --resolv-conf=off --console=pipe \
    --system-call-filter='landlock_create_ruleset landlock_add_rule landlock_restrict_self' \
    --boot -- systemd.unit=check.service </dev/null >"$scratch/console" 2>&1 || status=$?
  cat "$root/check/log" || cat "$scratch/console"
  return "$status"
}
