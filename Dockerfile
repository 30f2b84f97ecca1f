# provisionerd with an engine, git and CA certificates. docs/deploy.md shows how to run it.
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
ARG PROFILE=release
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo install --locked --path . --profile "$PROFILE" --root /out

FROM ${RUNTIME_IMAGE} AS base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git openssh-client \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /out/bin/provisionerd /usr/local/bin/

FROM base AS engine
# What `provisionerd engine install` takes, such as `tofu 1.11.5`.
ARG ENGINE=terraform
RUN program=$(provisionerd engine install --data-dir /tmp/data $ENGINE) \
    && install -D --target-directory /out "$program"

FROM base
COPY --from=engine /out/ /usr/local/bin/
RUN groupadd --gid 10001 provisionerd \
    && useradd --uid 10001 --gid 10001 --home-dir /var/lib/provisionerd --shell /usr/sbin/nologin provisionerd \
    && install -d -o 10001 -g 10001 -m 0700 /var/lib/provisionerd \
    && install -d -o 10001 -g 10001 -m 0750 /run/provisionerd

# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# The data directory is below the volume's root, whose mode an orchestrator may change. The daemon
# and its clients look for the socket in the runtime directory.
ENV PROVISIONERD_DATA_DIR=/var/lib/provisionerd/data \
    RUNTIME_DIRECTORY=/run/provisionerd
VOLUME ["/var/lib/provisionerd", "/run/provisionerd"]
HEALTHCHECK --interval=15s --timeout=10s --start-period=30s CMD ["provisionerd", "health"]
ENTRYPOINT ["provisionerd", "init"]
CMD ["serve"]
