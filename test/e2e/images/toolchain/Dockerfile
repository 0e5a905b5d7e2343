# An agent image that a team has extended, here with git-lfs.
FROM localhost/qwen-code:dev
COPY git-lfs /usr/local/bin/
