#!/usr/bin/env bash
# A throwaway single-node cluster with Traefik, for the demo and the tests.
#
#   cluster.sh check                    report whether one can run here
#   cluster.sh prepare                  cache the programs and images of the e2e suite (node driver)
#   cluster.sh up [--policies]          start it; --policies enforces NetworkPolicies
#   cluster.sh down                     remove it
#   cluster.sh exec CMD...              run CMD with its kubeconfig, network and names
#   cluster.sh build TAG DIR [FLAG...]  build DIR's Dockerfile and load the image
#   cluster.sh agent-images             load the images for the agent and for git
#   cluster.sh e2e-images               load the oldest supported agent, and Gitea with tinyproxy
#   cluster.sh tools-image PACKAGE...   load localhost/tools:dev: git and these Go commands
#
#   CLUSTER         the cluster's name (default demo); each name is a cluster of its own
#   CLUSTER_DRIVER  kind, or node: a real node in Linux namespaces, which needs root.
#                   The default is kind where a Docker engine answers.
set -euo pipefail
. "$(dirname "$0")/common.sh"

choose_driver() {
  if [[ -e $STATE/driver ]]; then
    cat "$STATE/driver"
  elif [[ ${CLUSTER_DRIVER:-} ]]; then
    echo "$CLUSTER_DRIVER"
  elif docker info &>/dev/null; then
    echo kind
  else
    echo node
  fi
}

# A driver sets DOMAIN, GIT_IMAGE and HELM_VALUES, and has these functions:
# driver_check, driver_running, driver_up, driver_down, driver_exec, cmd_build,
# cmd_prepare, cmd_agent_images, cmd_e2e_images.
DRIVER=$(choose_driver)
[[ -e $CLUSTER_DIR/$DRIVER/driver.sh ]] || die "CLUSTER_DRIVER must be kind or node, not $DRIVER"
. "$CLUSTER_DIR/$DRIVER/driver.sh"

cmd_check() { driver_check; }

cmd_up() {
  driver_check
  if driver_running; then log_step "The cluster $CLUSTER is already running" && return; fi
  "$REPO/hack/tools.sh" kubectl helm
  cmd_down
  mkdir -p "$STATE/log" && chmod 700 "$STATE"
  echo "$DRIVER" >"$STATE/driver"
  driver_up "$@"
}

cmd_down() {
  [[ -e $STATE/driver ]] || return 0
  driver_down
  rm -rf "$STATE"
}

cmd_exec() {
  (($#)) || die "usage: cluster.sh exec CMD..."
  driver_running || die "the cluster $CLUSTER is not running"
  export KUBECONFIG=$STATE/kubeconfig KUBECACHEDIR=$STATE/kubectl-cache
  export CLUSTER_DOMAIN=$DOMAIN CLUSTER_VALUES=$HELM_VALUES
  driver_exec "$@"
}

cmd_tools_image() {
  local context=$STATE/tools
  mkdir -p "$context"
  CGO_ENABLED=0 GOOS=linux go -C "$REPO" build -trimpath -ldflags '-s -w' -o "$context/bin/" "$@"
  printf 'FROM %s\nCOPY bin/ /usr/local/bin/\nENTRYPOINT []\nUSER 1000:1000\n' "$GIT_IMAGE" >"$context/Dockerfile"
  cmd_build localhost/tools:dev "$context"
  rm -r "$context"
}

case ${1:-} in
  check | prepare | up | down | exec | build | agent-images | e2e-images | tools-image) "cmd_${1//-/_}" "${@:2}" ;;
  *) sed -n '2,/^set /s/^# \{0,1\}//p' "$0" >&2 && exit 2 ;;
esac
