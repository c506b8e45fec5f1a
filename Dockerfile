FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package ledgerproof --features hypercore

# It has no Python, and so no local stack: name the stores with LEDGERPROOF_LAKE and _SERVED.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /source/target/release/ledgerproof /usr/local/bin/
USER 65534:65534
ENV LEDGERPROOF_LOG_FORMAT=json
ENTRYPOINT ["ledgerproof"]
