#!/usr/bin/env bash
# Builds the files of a release in dist/, and publishes nothing.
#
#   TARGET            one platform, such as linux_amd64, in place of all
#   IMAGE_REPOSITORY  where the image will be; the default is the chart's
#   DOWNLOAD_URL      where the archives will be, for the krew manifest
set -euo pipefail
. "$(dirname "$0")/../lib.sh"
cd "$REPO"
hack/tools.sh goreleaser helm kubectl

CHART=charts/qwen-operator MANIFESTS=$BIN/manifests
VERSION=$(git describe --tags --exact-match 2>/dev/null ||
  echo "$(sed -n 's/^version: //p' $CHART/Chart.yaml)-g$(git rev-parse --short HEAD)")
export VERSION=${VERSION#v} DOWNLOAD_URL=${DOWNLOAD_URL:-file://$REPO/dist}
DEFAULT_REPOSITORY=$(sed -n 's/^  repository: //p' $CHART/values.yaml | head -n 1)
IMAGE_REPOSITORY=${IMAGE_REPOSITORY:-$DEFAULT_REPOSITORY}

WORK=$(mktemp -d)
trap 'rm -rf "$WORK" "$MANIFESTS"' EXIT
mkdir -p "$MANIFESTS"

cp -RL $CHART config "$WORK"
sed "s|repository: $DEFAULT_REPOSITORY\$|repository: $IMAGE_REPOSITORY|" $CHART/values.yaml >"$WORK/qwen-operator/values.yaml"
helm package "$WORK/qwen-operator" --version "$VERSION" --app-version "$VERSION" --destination "$MANIFESTS" >/dev/null

cat >"$WORK/kustomization.yaml" <<END
resources: [config/default]
images: [{name: $DEFAULT_REPOSITORY, newName: $IMAGE_REPOSITORY, newTag: "$VERSION"}]
END
kubectl kustomize "$WORK" >"$MANIFESTS/install.yaml"

sed "${TARGET:+s/targets: .*/targets: [$TARGET]/}" .goreleaser.yaml >"$WORK/goreleaser.yaml"
goreleaser release --snapshot --clean --parallelism 1 --timeout 2h --config "$WORK/goreleaser.yaml"

mv "$MANIFESTS"/* dist
mv dist/krew/qwen.yaml dist/krew.yaml
rm -r dist/*/ dist/{artifacts.json,config.yaml,metadata.json}
log_step "Version $VERSION is in dist/; its manifests name the image $IMAGE_REPOSITORY:$VERSION"
