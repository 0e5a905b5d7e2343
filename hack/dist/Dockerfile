# The image from a release's binaries: docker build -t IMAGE - <image-context_*.tar.gz
ARG RUNTIME_IMAGE=gcr.io/distroless/static:nonroot
FROM ${RUNTIME_IMAGE}
COPY qwen-operator qwend kubectl-qwen /
USER 65532:65532
ENTRYPOINT ["/qwen-operator"]
