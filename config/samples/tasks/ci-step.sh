#!/bin/sh
# A CI step for a failed build: an agent repairs the commit and pushes the result to a new branch.
# It needs kubectl-qwen, the template "standard" of templates.yaml, and a kubeconfig with the Role of nightly.yaml.
#
#   ci-step.sh REPOSITORY_URL COMMIT BUILD_LOG
#
# The step fails if the task does. task.json gets the task, with status.branch and status.pullRequestURL.
set -eu

# Standard input is appended to the prompt, which may have at most 128 KiB.
tail -c 50000 "$3" | iconv -c -f UTF-8 -t UTF-8 | tr -d '\000' | kubectl qwen run \
  --template standard --git "$1" --ref "$2" \
  --setup-on-create 'npm ci' --check 'npm test' \
  --timeout 30m --ttl 24h --quiet --output json \
  "The tests fail with the log below. Fix the cause, and do not weaken a test." >task.json
