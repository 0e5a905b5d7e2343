#!/usr/bin/env bash
# Installs tools into bin/, each once for each version. Needs no root.
#
#   tools.sh TOOL...   envtest, git-lfs, gitea, golangci-lint, goreleaser, helm, kind, kubectl, node, npm-packages, promtool
#
# They come from conda-forge where micromamba is installed, else from their makers.
# golangci-lint, Helm and kind are always built from their modules, which are newer.
set -euo pipefail
. "$(dirname "$0")/lib.sh"

require_program go "get it from https://go.dev/dl/"
OS=$(go env GOHOSTOS) ARCH=$(go env GOHOSTARCH)

get_version() {
  case $1 in
    envtest | kubectl) echo 1.34.3 ;;
    git-lfs) echo 3.7.1 ;;
    gitea) echo 1.25.5 ;;
    golangci-lint) echo 2.16.0 ;;
    goreleaser) echo 2.11.2 ;;
    helm) echo 4.3.3 ;;
    kind) echo 0.33.0 ;;
    node) echo 26.10.0 ;;
    npm-packages) cksum <"$REPO/hack/npm/package-lock.json" | cut -d' ' -f1 ;;
    promtool) echo 2.42.0 ;; # As in Debian 12.
    *) die "unknown tool $1" ;;
  esac
}

# Each installer below fills $DIR/bin with $VERSION of its tool and links it into bin/.
link_programs() { for program; do ln -sf "${DIR#"$BIN"/}/bin/$program" "$BIN/$program"; done; }
install_from_conda() { micromamba create -y -q -p "$DIR" -c conda-forge "$@"; }
go_install() { CGO_ENABLED=0 GOBIN=$DIR/bin go install -trimpath "$1"; }
download() {
  require_program curl "install the package curl"
  mkdir -p "$DIR/bin"
  curl -fL --progress-bar --retry 3 "$1"
}

install_envtest() {
  if has_program micromamba; then
    install_from_conda "kubernetes-server=$VERSION" etcd=3.4
    ln -sfn "${DIR#"$BIN"/}/bin" "$BIN/envtest"
  else
    go_install sigs.k8s.io/controller-runtime/tools/setup-envtest@release-0.25
    ln -sfn "$("$DIR/bin/setup-envtest" use "${VERSION%.*}.x" --bin-dir "$DIR" -p path)" "$BIN/envtest"
    chmod -R u+w "$DIR"
  fi
}

install_git_lfs() {
  if has_program micromamba; then install_from_conda --no-deps "git-lfs=$VERSION"; else
    go_install "github.com/git-lfs/git-lfs/v3@v$VERSION"
  fi
  link_programs git-lfs
}

install_gitea() {
  if has_program micromamba; then install_from_conda --no-deps "gitea=$VERSION"; else
    mkdir -p "$DIR/bin"
    download "https://dl.gitea.com/gitea/$VERSION/gitea-$VERSION-$OS-$ARCH" >"$DIR/bin/gitea"
    chmod +x "$DIR/bin/gitea"
  fi
  link_programs gitea
}

install_golangci_lint() {
  go_install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$VERSION"
  link_programs golangci-lint
}

install_goreleaser() {
  if has_program micromamba; then install_from_conda "goreleaser=$VERSION"; else
    go_install "github.com/goreleaser/goreleaser/v2@v$VERSION"
  fi
  link_programs goreleaser
}

install_helm() {
  go_install "helm.sh/helm/v4/cmd/helm@v$VERSION"
  link_programs helm
}

install_kind() {
  go_install "sigs.k8s.io/kind@v$VERSION"
  link_programs kind
}

# conda-forge's prometheus lacks promtool. Debian's is only unpacked, since an installation starts the server.
install_promtool() {
  local release=prometheus-$VERSION.$OS-$ARCH
  mkdir -p "$DIR/bin"
  if ((EUID == 0)) && grep -qs '^12\.' /etc/debian_version; then
    (cd "$DIR" && apt-get update -qq && apt-get -qq -o APT::Sandbox::User=root download prometheus)
    dpkg-deb --fsys-tarfile "$DIR"/*.deb | tar -x -C "$DIR/bin" --strip-components 3 ./usr/bin/promtool
  else
    download "https://github.com/prometheus/prometheus/releases/download/v$VERSION/$release.tar.gz" | tar -xz -C "$DIR/bin" --strip-components 1 "$release/promtool"
  fi
  link_programs promtool
}

install_kubectl() {
  if has_program micromamba; then install_from_conda "kubernetes-client=$VERSION"; else
    mkdir -p "$DIR/bin"
    download "https://dl.k8s.io/release/v$VERSION/bin/$OS/$ARCH/kubectl" >"$DIR/bin/kubectl"
    chmod +x "$DIR/bin/kubectl"
  fi
  link_programs kubectl
}

install_node() {
  if has_program micromamba; then install_from_conda "nodejs=$VERSION"; else
    mkdir -p "$DIR"
    download "https://nodejs.org/dist/v$VERSION/node-v$VERSION-$OS-${ARCH/amd64/x64}.tar.gz" |
      tar -xzf - -C "$DIR" --strip-components 1
  fi
  link_programs node npm npx
}

install_npm_packages() {
  cp "$REPO"/hack/npm/package{,-lock}.json "$BIN"
  (cd "$BIN" && npm ci --ignore-scripts --prefer-offline --no-audit --no-fund --loglevel=error >&2)
  # These programs are published without the x bit.
  find "$BIN/node_modules" -type f \( -name rg -o -name sandbox-agent \) -exec chmod +x {} +
  # Node and tsc look for packages in the directories above a script.
  ln -sfn bin/node_modules "$REPO/node_modules"
}

install_tool() {
  if [[ $1 == npm-packages ]]; then install_tool node; fi
  VERSION=$(get_version "$1")
  DIR=$BIN/.tools/$1-$VERSION
  [[ -e $DIR/.installed ]] && return
  log_step "Installing $1 into bin/"
  rm -rf "$BIN/.tools/$1"-*
  "install_${1//-/_}"
  mkdir -p "$DIR" && touch "$DIR/.installed"
}

mkdir -p "$BIN/.tools"
if has_program flock; then exec 9>"$BIN/.tools/lock" && flock 9; fi
for tool; do install_tool "$tool"; done
