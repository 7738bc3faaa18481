# The oncebox CLI. Both stages are the same Debian release, since the binary links its glibc, OpenSSL and zlib.
FROM rust:1.95-slim-bookworm AS build
# Without libcurl's headers, librdkafka builds with no OIDC and no error.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ make pkg-config libssl-dev zlib1g-dev libcurl4-openssl-dev \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libssl3 zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group oncebox
COPY --from=build /src/target/release/oncebox /usr/local/bin/oncebox
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
ENTRYPOINT ["oncebox"]
CMD ["--help"]
