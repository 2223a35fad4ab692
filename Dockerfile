FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH VERSION=dev
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /geotail ./cmd/geotail

# BusyBox, for the shell that keeps the container up in deploy/kubernetes.yaml.
FROM busybox:1.37-musl
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /geotail /usr/bin/geotail
# The user of the official Cassandra image.
USER 999:999
ENTRYPOINT ["geotail"]
CMD ["run"]
