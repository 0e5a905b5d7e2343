.PHONY: generate-console
generate:: generate-console
generate-console: ## Write the console's wire types from the OpenAPI document.
	go generate ./daemon/openapi
