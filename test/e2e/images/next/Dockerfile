# The same programs under another tag, for the spec of a Helm upgrade.
FROM localhost/qwen-workspaces:dev
LABEL release=next
