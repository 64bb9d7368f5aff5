# From the root of a checkout:
#
#   docker build -f deploy/Dockerfile -t countersign .
#   docker build -f deploy/Dockerfile -t countersign-egress --target egress .

# Loads the egress rules into a pod's network, and exits.
FROM alpine:3.22 AS egress
RUN apk add --no-cache nftables
COPY deploy/egress.nft /etc/countersign/egress.nft
ENTRYPOINT ["nft", "--file", "/etc/countersign/egress.nft"]

FROM --platform=$BUILDPLATFORM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION
RUN --mount=type=cache,target=/root/.cache/go-build \
	CGO_ENABLED=0 GOARCH="$TARGETARCH" go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/countersign ./cmd/countersign && \
	go run ./internal/dist -out /out -notices "linux/$TARGETARCH" && \
	mkdir /out/empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/countersign /usr/local/bin/
COPY --from=build /out/THIRD_PARTY_NOTICES.txt /usr/share/doc/countersign/
# A new volume takes its owner from the folder that it is mounted on.
COPY --from=build --chown=65532:65532 /out/empty /var/lib/countersign
COPY --from=build --chown=65532:65532 /out/empty /run/countersign
USER 65532:65532
WORKDIR /etc/countersign
ENTRYPOINT ["/usr/local/bin/countersign"]
CMD ["serve"]
