#!/usr/bin/env bash
# From nothing to the real agent's first answer through an Ingress. Safe to run again.
set -euo pipefail
. "$(dirname "$0")/../lib.sh"
cd "$REPO"

CLUSTER_SH=$REPO/hack/cluster/cluster.sh
PROMPT="Hello, who are you?"

# run_verbosely CMD...: prints the command as a user would type it, and runs it.
run_verbosely() {
  local word line=$
  for word; do
    if [[ $word == *" "* ]]; then line+=" \"$word\""; else line+=" $word"; fi
  done
  echo "$line" && "$@"
}

prepare_cluster() {
  "$CLUSTER_SH" up
  log_step "Loading the agent's image"
  "$CLUSTER_SH" agent-images
  log_step "Building the operator, the daemon and the demo model (minutes, the first time)"
  "$CLUSTER_SH" build localhost/qwen-workspaces:dev .
  "$CLUSTER_SH" tools-image ./hack/demomodel
}

check_health() { curl -fsS -m 5 "$1/health"; }

run_on_cluster() {
  local url
  log_step "Installing the chart"
  helm upgrade --install qwen-operator charts/qwen-operator -n qwen-system --create-namespace \
    -f "$CLUSTER_VALUES" --set "domain=$CLUSTER_DOMAIN" --wait >/dev/null
  kubectl apply -f hack/demo/model.yaml >/dev/null
  kubectl rollout status deployment/demo-model --timeout 5m >/dev/null
  log_step "Creating a workspace"
  run_verbosely kubectl apply -f hack/demo/workspace.yaml
  run_verbosely kubectl wait --for=condition=Ready qws/demo --timeout 10m
  run_verbosely kubectl get qws
  url=$(kubectl get qws demo -o 'jsonpath={.status.url}')
  retry 60 check_health "$url"
  log_step "Asking through the Ingress at $url"
  run_verbosely kubectl qwen prompt demo "$PROMPT" </dev/null
  cat <<END

The cluster keeps running until \`make demo-down\`. Your own kubeconfig is untouched.

  A shell with its kubectl:  hack/cluster/cluster.sh exec bash
  Another prompt:            hack/cluster/cluster.sh exec kubectl qwen prompt demo "@shell ls -a"

To connect an editor, give it this as a custom ACP agent (see docs/editors.md):

  $CLUSTER_SH exec kubectl qwen connect demo
END
}

# start_server NAME CMD...: starts CMD in the background, and waits for it to print its URL.
start_server() {
  "${@:2}" >"$TMP/$1.out" 2>"$TMP/$1.log" &
  retry 60 get_url "$1"
}
get_url() { grep -om1 'http://[^ ]*' "$TMP/$1.out" || { tail -n 5 "$TMP/$1.log" >&2 && false; }; }

run_on_daemon() {
  log_step "Showing the same turn on the daemon alone"
  hack/tools.sh npm-packages
  CGO_ENABLED=0 go build -trimpath -o "$BIN/" ./cmd/qwend ./hack/demomodel
  TMP=$(mktemp -d)
  trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$TMP"' EXIT
  mkdir "$TMP/code"
  QWEN_SERVER_TOKEN=$(node -p 'crypto.randomUUID()')
  export QWEN_SERVER_TOKEN
  start_server model demomodel
  start_server qwend env HOME="$TMP" qwend serve --port 0 --workspace "$TMP/code" --state-dir "$TMP/state" \
    --model demo --model-base-url "$(get_url model)" --initialize-timeout-ms 120000
  run_verbosely kubectl-qwen prompt --url "$(get_url qwend)" "$PROMPT" </dev/null
  cat <<END

The daemon stops now. \`make run\` keeps one running and prints its token. To connect
an editor to it, set QWEN_SERVER_TOKEN and give it this as a custom ACP agent:

  $BIN/kubectl-qwen connect --url http://127.0.0.1:4170
END
}

if [[ ${1:-} == --on-cluster ]]; then
  run_on_cluster
elif reason=$("$CLUSTER_SH" check 2>&1); then
  prepare_cluster
  "$CLUSTER_SH" exec "$REPO/hack/demo/demo.sh" --on-cluster
else
  log_step "No cluster can run here: ${reason#error: }"
  run_on_daemon
fi
