# From the top of a clone or of a release archive, with BuildKit:
#
#   docker build -f deploy/Dockerfile -t tarn .

# The stage that gives the binary. A release archive's copy of this file says archive.
ARG SOURCE=clone

FROM golang:1.26.8-trixie AS clone
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    go build -trimpath -gcflags=all=-dwarf=false -ldflags=-s -o /tarn ./cmd/tarn

FROM scratch AS archive
COPY tarn /tarn

FROM ${SOURCE} AS binary

# DuckDB needs glibc and libstdc++.
FROM debian:13.2-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libstdc++6 tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 tarn \
    && useradd --uid 10001 --gid 10001 --home-dir /var/lib/tarn --shell /usr/sbin/nologin tarn \
    && install -d -o tarn -g tarn /var/lib/tarn
COPY --from=binary /tarn /usr/local/bin/tarn
COPY LICENSE /usr/share/doc/tarn/LICENSE

USER 10001:10001
# Every command finds tarn.yaml and tarn-data here, so docker exec needs no flags.
WORKDIR /var/lib/tarn
VOLUME /var/lib/tarn
EXPOSE 8099 5439
ENTRYPOINT ["tarn"]
CMD ["run"]
