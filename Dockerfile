# `make image` builds the same image without Docker.
FROM --platform=$BUILDPLATFORM golang:1.27 AS build
ARG TARGETOS TARGETARCH
ARG VERSION=v0.0.0-dev
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /cmp-issuer ./cmd/cmp-issuer

# The binary is static and carries its own TLS roots.
FROM scratch
ARG VERSION=v0.0.0-dev
LABEL org.opencontainers.image.source=https://github.com/cmp-issuer/cmp-issuer \
      org.opencontainers.image.licenses=Apache-2.0 \
      org.opencontainers.image.version=$VERSION
COPY --from=build /cmp-issuer /cmp-issuer
USER 65532:65532
ENTRYPOINT ["/cmp-issuer"]
