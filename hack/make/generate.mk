# The generators are installed on their own, so that their Kubernetes versions stay out of go.mod.
CONTROLLER_GEN := $(BIN)/controller-gen-v0.23.0
CRD_REF_DOCS := $(BIN)/crd-ref-docs-v0.3.0
CHART := charts/qwen-operator

$(BIN)/controller-gen-%:
	GOBIN=$(BIN) go install sigs.k8s.io/controller-tools/cmd/controller-gen@$*
	mv $(BIN)/controller-gen $@

$(BIN)/crd-ref-docs-%:
	GOBIN=$(BIN) go install github.com/elastic/crd-ref-docs@$*
	mv $(BIN)/crd-ref-docs $@

.PHONY: generate generate-operator
generate:: generate-operator generate-client ## Regenerate all generated files: the CRDs, RBAC and their reference among them.

generate-operator: $(CONTROLLER_GEN) $(CRD_REF_DOCS)
	$(CONTROLLER_GEN) object crd paths=./api/v1alpha1 output:crd:dir=config/crd/bases
	$(CONTROLLER_GEN) rbac:roleName=qwen-operator paths=./controllers/... output:rbac:dir=config/rbac
	cd config/crd && { printf '%s\n' 'apiVersion: kustomize.config.k8s.io/v1beta1' 'kind: Kustomization' 'resources:'; \
		printf -- '- %s\n' */*.yaml | LC_ALL=C sort; } >kustomization.yaml
	rm -rf $(CHART)/generated && mkdir -p $(CHART)/generated/crds
	cp config/crd/*/*.yaml $(CHART)/generated/crds/
	cp config/rbac/role.yaml config/rbac/leader_election_role.yaml config/rbac/qwen*_role.yaml $(CHART)/generated/
	$(CRD_REF_DOCS) --log-level=ERROR --renderer=markdown --source-path=api/v1alpha1 --config=hack/generate/crd-ref-docs.yaml --templates-dir=hack/generate/crd-reference --output-path=docs/crd-reference.md

.PHONY: verify-generated
verify-generated: ## Fail if `make generate` changes anything.
	@before=$$(git status --porcelain; git diff); $(MAKE) generate; \
	[[ $$before == "$$(git status --porcelain; git diff)" ]] || { git status --short; echo 'error: generated files were out of date; commit what `make generate` wrote' >&2; exit 1; }
