# docker build -t switchyard-verifier:1.0.0 - <images/verifier.Dockerfile
# The verifier has no network, so add here whatever else your tests need.
FROM node:26.15.1-trixie-slim
COPY --from=golang:1.27.5-trixie /usr/local/go /usr/local/go
ENV PATH=/usr/local/go/bin:$PATH
RUN apt-get update \
 && apt-get install --yes --no-install-recommends cargo gcc git libc6-dev make \
 && rm -rf /var/lib/apt/lists/* \
 && npm install --global pnpm@10.33.0 \
 && npm cache clean --force
