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
  local IFS=+ root
  root=$(scripts/tools --only)/roots/$*
  if [[ ! -d $root ]]; then
    need debootstrap:debootstrap
    rm -rf "$root.partial"
    mkdir -p "$root.partial"
    IFS=,
    unshare --mount debootstrap --variant=minbase --include="$*" bookworm "$root.partial" >"$scratch/debootstrap.log" ||
      die "debootstrap: $(tail "$scratch/debootstrap.log")"
    mv "$root.partial" "$root"
  fi
  printf '%s\n' "$root"
}
