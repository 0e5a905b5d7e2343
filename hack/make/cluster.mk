.PHONY: plugin
plugin: go
	@echo '==> Building kubectl-qwen (minutes, the first time)' >&2
	@$(GO_BUILD) -o $(BIN)/ ./cmd/kubectl-qwen

.PHONY: demo
demo: plugin ## Start a throwaway cluster and get the real agent's answer through an Ingress.
	@hack/demo/demo.sh

.PHONY: demo-down
demo-down: ## Remove the demo's cluster.
	@hack/cluster/cluster.sh down

.PHONY: e2e
e2e: plugin tool-npm-packages ## Test on a throwaway cluster (TESTFLAGS=ginkgo flags, KEEP=1).
	@hack/e2e.sh $(TESTFLAGS)

.PHONY: bench-wake
bench-wake: plugin tool-npm-packages ## Time a wake and a first start beside a bare pod and a bare agent.
	@PROCS=1 hack/e2e.sh --label-filter benchmark

.PHONY: deploy
deploy: tool-helm ## Build and push IMG=repository:tag, and install the chart on the current kube context.
	@[[ '$(notdir $(IMG))' == *:* ]] || { echo 'error: name an image that you can push: make deploy IMG=repository:tag' >&2; exit 1; }
	@command -v docker >/dev/null || { echo 'error: docker is not installed: get it from https://docs.docker.com/get-docker/' >&2; exit 1; }
	docker build --build-arg VERSION=$(VERSION) $(if $(PLATFORM),--platform $(PLATFORM)) --tag $(IMG) .
	docker push $(IMG)
	image='$(IMG)'; helm upgrade --install qwen-operator charts/qwen-operator -n qwen-system --create-namespace --wait \
		--set-string "image.repository=$${image%:*},image.tag=$${image##*:}" $(HELMFLAGS)
