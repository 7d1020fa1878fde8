ARG BUILD_IMAGE=docker.io/library/golang:1.26
ARG RUNTIME_IMAGE=gcr.io/distroless/static-debian13:nonroot

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=${VERSION}" -o /out/nestd ./cmd/nestd \
 && mkdir /out/empty

FROM ${RUNTIME_IMAGE}
COPY --from=build /out/nestd /usr/local/bin/nestd
# The base has no shell to make directories with. A new Docker volume takes its owner from its mount point.
COPY --from=build --chown=65532:65532 /out/empty /var/lib/nestd
COPY --from=build --chown=65532:65532 /out/empty /work
WORKDIR /work
# A number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
# Without PORT, nestd listens on loopback, where no probe or scraper reaches it.
ENV PORT=8080
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/nestd"]
CMD ["run"]
