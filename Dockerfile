# The one image: the operator, the daemon that is copied into each workspace's
# pod, and the plugin, for Jobs that run tasks.
ARG GO_IMAGE=golang:1.27
ARG RUNTIME_IMAGE=gcr.io/distroless/static:nonroot

FROM --platform=$BUILDPLATFORM ${GO_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=dev
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X qwenworkspace.dev/qwen-workspaces/internal/version.Version=$VERSION" \
    -o /out/ ./cmd/qwen-operator ./cmd/qwend ./cmd/kubectl-qwen

FROM ${RUNTIME_IMAGE}
COPY --from=build /out/ /
USER 65532:65532
ENTRYPOINT ["/qwen-operator"]
