# docker build --build-arg VERSION=v0.1.0 -t tarry:0.1.0 .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ENV GOTOOLCHAIN=auto
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -ldflags "-s -w -X tarry/internal/version.stamp=$VERSION" -o /out/tarry ./cmd/tarry \
    && mkdir /out/data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/tarry /usr/local/bin/tarry
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
# The default data directory is under the cache directory.
ENV PATH=/usr/local/bin XDG_CACHE_HOME=/data
EXPOSE 7650 7651
ENTRYPOINT ["tarry"]
CMD ["run"]
