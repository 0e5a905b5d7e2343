version: "2"

run:
  build-tags: [bench, conformance, dist, e2e, soak]
  allow-serial-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [qwenworkspace.dev/qwen-workspaces]

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  exclusions:
    presets: [std-error-handling]
    paths: [^bin/]
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      dot-import-whitelist: [github.com/onsi/ginkgo/v2, github.com/onsi/gomega, github.com/onsi/gomega/gstruct]
    revive:
      rules:
        - name: context-keys-type
        - name: error-naming
        - name: error-return
        - name: exported
          arguments: [disable-stuttering-check]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: var-naming
    # Imports run one way; docs/architecture.md has the table. Tests are exempt.
    depguard:
      rules:
        no-kubernetes:
          files:
            - ${base-path}/api/wire/**
            - ${base-path}/bridge/**
            - ${base-path}/client/**
            - ${base-path}/cmd/qwend/**
            - ${base-path}/daemon/**
            - ${base-path}/internal/**
            - "!${base-path}/internal/testutil/**"
            - "!$test"
          deny:
            - {pkg: k8s.io/, desc: qwend and the client link no Kubernetes package}
            - {pkg: sigs.k8s.io/, desc: qwend and the client link no Kubernetes package}
            - {pkg: qwenworkspace.dev/qwen-workspaces/api/v1alpha1, desc: it imports Kubernetes}
            - {pkg: qwenworkspace.dev/qwen-workspaces/controllers, desc: it imports Kubernetes}
        api:
          files: ["${base-path}/api/**", "!$test"]
          deny:
            - {pkg: qwenworkspace.dev/qwen-workspaces/, desc: the API packages import no other package of ours}
        bridge:
          files: ["${base-path}/bridge/**", "!$test"]
          deny:
            - {pkg: qwenworkspace.dev/qwen-workspaces/client, desc: the bridge builds on api/wire and the leaf libraries}
            - {pkg: qwenworkspace.dev/qwen-workspaces/daemon, desc: the bridge builds on api/wire and the leaf libraries}
        daemon:
          files: ["${base-path}/daemon/**", "!$test"]
          deny:
            - {pkg: qwenworkspace.dev/qwen-workspaces/client, desc: the daemon builds on the bridge and api/wire}
        client:
          files: ["${base-path}/client/**", "!$test"]
          deny:
            - {pkg: qwenworkspace.dev/qwen-workspaces/bridge, desc: the client builds on api/wire and the leaf libraries}
            - {pkg: qwenworkspace.dev/qwen-workspaces/daemon, desc: the client builds on api/wire and the leaf libraries}
        controllers:
          files: ["${base-path}/controllers/**", "!$test"]
          deny:
            - {pkg: qwenworkspace.dev/qwen-workspaces/bridge, desc: the operator knows the daemon through api/wire and the client}
            - {pkg: qwenworkspace.dev/qwen-workspaces/daemon, desc: the operator knows the daemon through api/wire and the client}
        leaf-libraries:
          files: ["${base-path}/internal/**", "!${base-path}/internal/testutil/**", "!$test"]
          deny:
            - {pkg: qwenworkspace.dev/qwen-workspaces/bridge, desc: a leaf library imports only api and other leaf libraries}
            - {pkg: qwenworkspace.dev/qwen-workspaces/client, desc: a leaf library imports only api and other leaf libraries}
            - {pkg: qwenworkspace.dev/qwen-workspaces/daemon, desc: a leaf library imports only api and other leaf libraries}
        plugin:
          files: ["${base-path}/cmd/kubectl-qwen/**", "!$test"]
          deny:
            - {pkg: qwenworkspace.dev/qwen-workspaces/bridge, desc: the plugin builds on the client and the API packages}
            - {pkg: qwenworkspace.dev/qwen-workspaces/controllers, desc: the plugin builds on the client and the API packages}
            - {pkg: qwenworkspace.dev/qwen-workspaces/daemon, desc: the plugin builds on the client and the API packages}
        no-test-helpers:
          files: ["$all", "!${base-path}/hack/**", "!${base-path}/internal/testutil/**", "!${base-path}/test/**", "!$test"]
          deny:
            - {pkg: qwenworkspace.dev/qwen-workspaces/internal/testutil, desc: shipped code links no test helper}
