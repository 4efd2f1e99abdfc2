FROM rust:1.94-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path crates/cli --root /opt/pellucid

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home pellucid \
    && install --directory --owner pellucid /models
COPY --from=build /opt/pellucid/bin/pellucid /usr/local/bin/
COPY LICENSE-APACHE LICENSE-MIT /usr/share/doc/pellucid/
USER 1000
WORKDIR /home/pellucid
ENV HF_HOME=/models
VOLUME /models
EXPOSE 8080
ENTRYPOINT ["pellucid"]
# These are the container's interfaces. `docker run --publish` decides who can reach them.
CMD ["serve", "--host", "0.0.0.0"]
