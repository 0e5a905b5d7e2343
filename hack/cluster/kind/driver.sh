# shellcheck shell=bash
# The cluster as a kind cluster, with Traefik on ports 80 and 443 of 127.0.0.1. Not yet tested.

DOMAIN=127.0.0.1.nip.io # A public zone whose names all resolve to loopback.
GIT_IMAGE=alpine/git:latest
HELM_VALUES=$CLUSTER_DIR/values.yaml
KIND_NAME=qwen-$CLUSTER

driver_check() { docker info &>/dev/null || die "kind needs a Docker engine, and none answers"; }
driver_running() { [[ -e $STATE/ready ]] && docker inspect "$KIND_NAME-control-plane" &>/dev/null; }

driver_up() {
  "$REPO/hack/tools.sh" kind
  export KUBECONFIG=$STATE/kubeconfig
  kind create cluster --name "$KIND_NAME" --config "$CLUSTER_DIR/kind/config.yaml" --wait 5m
  fetch_gateway_crds
  install_traefik traefik:v3.7 /opt/empty
  touch "$STATE/ready"
}

driver_down() { kind delete cluster --name "$KIND_NAME" --kubeconfig "$STATE/kubeconfig"; }
driver_exec() { exec "$@"; }

cmd_build() {
  docker build --tag "$1" "${@:3}" "$2"
  kind load docker-image --name "$KIND_NAME" "$1"
}

cmd_agent_images() { log_step "The node will pull the chart's default images for the agent and for git"; }
cmd_prepare() { cmd_e2e_images; }
cmd_e2e_images() { die "the e2e suite needs the stand-in images of CLUSTER_DRIVER=node"; }
