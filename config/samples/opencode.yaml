# A workspace whose agent is OpenCode. Any agent that implements ACP on stdio works this way.
apiVersion: qwenworkspace.dev/v1alpha1
kind: QwenWorkspace
metadata:
  name: opencode
spec:
  model:
    name: qwen3-coder
    baseURL: https://models.example.com/v1
    apiKeySecretRef: {name: model, key: apiKey}
  agent:
    # Build it with: FROM node:26, then RUN npm install -g opencode-ai@1.19.6
    image: registry.example.com/opencode:1.19.6
    command: [opencode, acp]
    env:
    - {name: OPENCODE_DISABLE_AUTOUPDATE, value: "1"}
    - {name: OPENCODE_DISABLE_MODELS_FETCH, value: "1"}
    # The repository's opencode.json and .opencode could run commands and loosen the permissions below.
    - {name: OPENCODE_DISABLE_PROJECT_CONFIG, value: "1"}
    # qwend sets the OPENAI_ variables to the credential proxy. OpenCode does not
    # read spec.agent.approvalMode, so its own permission setting makes it ask.
    - name: OPENCODE_CONFIG_CONTENT
      value: |
        {
          "model": "workspace/default",
          "enabled_providers": ["workspace"],
          "share": "disabled",
          "permission": {"edit": "ask", "bash": "ask", "webfetch": "ask"},
          "provider": {
            "workspace": {
              "npm": "@ai-sdk/openai-compatible",
              "options": {"baseURL": "{env:OPENAI_BASE_URL}", "apiKey": "{env:OPENAI_API_KEY}"},
              "models": {"default": {"id": "{env:OPENAI_MODEL}"}}
            }
          }
        }
