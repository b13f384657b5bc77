# From the repository's root: docker build -f deploy/Dockerfile -t fieldmill:0.1.0 .
FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release -p fieldmill-cli && strip target/release/fieldmill

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/release/fieldmill /usr/local/bin/
USER 65532:65532
ENV FIELDMILL_DATA__DIR=/tmp/fieldmill
ENTRYPOINT ["fieldmill"]
CMD ["worker"]
