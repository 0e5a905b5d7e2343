#!/usr/bin/env bash
# Runs the e2e suite on a new cluster. Arguments go to ginkgo.
#
#   KEEP=1  keeps the cluster, and uses one that was kept
set -euo pipefail
. "$(dirname "$0")/lib.sh"
cd "$REPO"

# The release that the upgrade spec starts from.
RELEASED_COMMIT=978cfc5

export CLUSTER=e2e CLUSTER_DRIVER=node RELEASED_SOURCE=$BIN/.released/$RELEASED_COMMIT
cluster() { hack/cluster/cluster.sh "$@"; }

cluster check
if [[ -z ${KEEP:-} ]]; then
  cluster down
  trap 'cluster down' EXIT
fi

log_step "Compiling the suite"
go tool ginkgo build --tags e2e ./test/e2e >/dev/null
cluster up --policies
log_step "Building the images"
cluster agent-images
cluster e2e-images
cluster tools-image ./hack/demomodel ./internal/testutil/fakeagent/cmd/fake-agent
cluster build localhost/qwen-workspaces:dev .
cluster build localhost/qwen-workspaces:next test/e2e/images/next
cluster build localhost/qwen-code:toolchain "$BIN/.tools"/git-lfs-*/bin --file test/e2e/images/toolchain/Dockerfile
mkdir -p "$RELEASED_SOURCE"
git archive "$RELEASED_COMMIT" | tar -x -C "$RELEASED_SOURCE"
cluster build localhost/qwen-workspaces:released "$RELEASED_SOURCE"

# The specs mostly wait, so more of them run at once than there are cores.
cluster exec go tool ginkgo --procs "${PROCS:-8}" --label-filter '!benchmark' --timeout 25m "$@" test/e2e/e2e.test
