apiVersion: v2
name: qwen-operator
description: Coding agents in dedicated pods, whose turns survive disconnects and rollouts.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.32.0-0"
keywords: [qwen, acp, coding-agent, operator]
