# Run by `make dist`, which sets VERSION and DOWNLOAD_URL, and publishes nothing.
version: 2
project_name: qwen-workspaces

snapshot:
  version_template: "{{ .Env.VERSION }}"

builds:
  - &build
    id: kubectl-qwen
    binary: kubectl-qwen
    main: ./cmd/kubectl-qwen
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64, windows_arm64]
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X qwenworkspace.dev/qwen-workspaces/internal/version.Version={{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
  - <<: *build
    id: qwend
    binary: qwend
    main: ./cmd/qwend
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64]
  - <<: *build
    id: qwen-operator
    binary: qwen-operator
    main: ./cmd/qwen-operator
    targets: [linux_amd64, linux_arm64]

archives:
  - id: kubectl-qwen
    ids: [kubectl-qwen]
    name_template: "kubectl-qwen_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    files: [LICENSE]
    format_overrides: [{goos: windows, formats: [zip]}]
  - id: qwend
    ids: [qwend]
    name_template: "qwend_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    files: [LICENSE]
  # The image's build context, for those who have the release and no source.
  - id: image
    ids: [qwen-operator]
    name_template: "image-context_{{ .Version }}_{{ .Os }}_{{ .Arch }}"
    files:
      - LICENSE
      - {src: hack/dist/Dockerfile, strip_parent: true}
      - {src: "dist/qwend_{{ .Os }}_{{ .Arch }}_*/qwend", strip_parent: true}
      - {src: "dist/kubectl-qwen_{{ .Os }}_{{ .Arch }}_*/kubectl-qwen", strip_parent: true}

checksum:
  name_template: checksums.txt
  extra_files: [{glob: bin/manifests/*}]

krews:
  - name: qwen
    ids: [kubectl-qwen]
    skip_upload: true
    repository: {owner: kubernetes-sigs, name: krew-index}
    url_template: "{{ .Env.DOWNLOAD_URL }}/{{ .ArtifactName }}"
    short_description: Use coding agents in Qwen Workspaces
    description: Creates Qwen Workspaces, sends them prompts, and connects editors to them.

changelog:
  disable: true
