# shellcheck shell=bash
# Settings and functions that both kinds of cluster share.
. "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"

CLUSTER_DIR=$REPO/hack/cluster
export CLUSTER=${CLUSTER:-demo}
[[ $CLUSTER =~ ^[a-z0-9-]+$ ]] || die "CLUSTER may hold only lower-case letters, digits and hyphens"
# CACHE holds programs and images for all clusters; STATE holds one cluster's data and logs.
export CLUSTER_CACHE=${CLUSTER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/qwen-workspaces}
CACHE=$CLUSTER_CACHE
STATE=$CACHE/clusters/$CLUSTER

# This address exists only inside the cluster.
INGRESS_IP=10.96.0.80

# Copies the Gateway API's CRDs, at the version in go.mod, into the state directory.
fetch_gateway_crds() {
  local module=sigs.k8s.io/gateway-api
  go -C "$REPO" mod download "$module"
  cat "$(go -C "$REPO" list -m -f '{{.Dir}}' "$module")"/config/crd/standard/*.yaml |
    sed 's/^apiVersion:/---\n&/' >"$STATE/gateway-crds.yaml"
}

# install_traefik IMAGE PROGRAMS: PROGRAMS is a directory of the node that the pod gets as /opt/bin.
install_traefik() {
  kubectl apply --server-side -f "$STATE/gateway-crds.yaml" >/dev/null
  retry 60 kubectl get gatewayclasses,gateways
  sed "s|@IMAGE@|$1|; s|@PROGRAMS@|$2|; s|@INGRESS_IP@|$INGRESS_IP|" "$CLUSTER_DIR/traefik.yaml" |
    kubectl apply --server-side -f - >/dev/null
  kubectl -n traefik wait --for=condition=Programmed gateway/traefik --timeout 5m >/dev/null
  retry 60 kubectl get serviceaccount default
}
