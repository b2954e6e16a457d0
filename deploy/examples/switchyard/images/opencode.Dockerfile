# docker build -t switchyard-opencode:1.19.5 - <images/opencode.Dockerfile
# Strict mode's guard is tested against this version of OpenCode.
FROM node:26.15.1-trixie-slim
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates git ripgrep \
 && rm -rf /var/lib/apt/lists/* \
 && npm install --global opencode-ai@1.19.5 \
 && npm cache clean --force
