# shellcheck shell=bash
# Settings and functions that all scripts share. Sourcing this file puts the project's tools on PATH.

REPO=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
BIN=$REPO/bin
export PATH=$BIN:$BIN/node_modules/.bin:$PATH:/usr/sbin:/sbin
export QWEN_USAGE_STATISTICS_ENABLED=false QWEN_TELEMETRY_ENABLED=false NO_UPDATE_NOTIFIER=1 DO_NOT_TRACK=1

log_step() { echo "==> $*" >&2; }
die() { echo "error: $*" >&2 && exit 1; }
has_program() { command -v "$1" >/dev/null; }

# require_program PROGRAM ADVICE: exits with ADVICE unless PROGRAM is installed.
require_program() { has_program "$1" || die "$1 is not installed: $2"; }

# install_debian_packages PACKAGE...: installs those that are missing. Needs root.
install_debian_packages() {
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 \
    install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# retry SECONDS CMD...: repeats CMD until it succeeds; on timeout, exits with its last output.
retry() {
  local end=$((SECONDS + $1)) out
  shift
  until out=$("$@" 2>&1); do
    ((SECONDS < end)) || die "timed out: $*: $out"
    sleep 0.1
  done
}
