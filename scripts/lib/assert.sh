# shellcheck shell=bash
# Assertions for the check scripts. The first that fails ends the script.

die() { printf 'FAILED: %s\n' "$*" >&2; exit 1; }
passed() { printf 'ok: %s\n' "$*"; }

# equal WHAT EXPECTED ACTUAL
equal() { [[ $2 == "$3" ]] || die "$1 is '$3', not '$2'"; }

# contains WHAT PART TEXT
contains() { [[ $3 == *"$2"* ]] || die "$1 lacks '$2': $3"; }

# refused PART COMMAND...: the command fails, and says PART.
refused() {
  local part=$1 output
  shift
  ! output=$("$@" 2>&1) || die "this should have failed: $*"
  contains "the output of $*" "$part" "$output"
}

# eventually COMMAND...: the command succeeds within two minutes.
eventually() {
  local deadline=$((SECONDS + 120))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || die "this never succeeded: $*"
    sleep 0.1
  done
}

not() { ! "$@"; }
