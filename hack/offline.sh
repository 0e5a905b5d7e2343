#!/usr/bin/env bash
# Runs a command in a new network namespace that has only loopback, with the
# agent's telemetry off and the tools of bin/ on PATH. Needs Linux, not root.
#
#   offline.sh CMD...
set -euo pipefail
. "$(dirname "$0")/lib.sh"

(($#)) || die "usage: offline.sh CMD..."
require_program unshare "it needs Linux and the package util-linux"
require_program ip "install the package iproute2"
unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
export GOPROXY=off

if ((EUID == 0)); then
  exec unshare --net sh -c 'ip link set lo up && exec "$@"' offline "$@"
fi
unshare --user --map-root-user --net true ||
  die "this system does not let users create namespaces: allow that, or run this as root"
# Root in the outer namespace brings loopback up; the inner namespace restores the user's own id.
exec unshare --user --map-root-user --net sh -c 'ip link set lo up && exec "$@"' offline \
  unshare --user --map-user="$EUID" --map-group="$(id -g)" "$@"
