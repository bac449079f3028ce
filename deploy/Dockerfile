# From the repository's root:
#   docker build -f deploy/Dockerfile -t rondel .
#   docker run -p 8000:8000 -p 8001:8001 -v "$PWD/examples/demo:/models:ro" rondel
FROM debian:12-slim AS build
WORKDIR /source
COPY . .
RUN scripts/setup && apt-get install -y --no-install-recommends meson
RUN meson setup /build -Dserve=enabled -Dcuda=disabled -Dunity=on -Dunity_size=1000 \
 && ninja -C /build src/tools/cli/rondel src/tools/cli/rondel-serve

FROM debian:12-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends libfmt9 libgrpc++1.51 libhiredis0.14 libhwy1 \
      libmimalloc2.0 libprotobuf-lite32 libspdlog1.10 libssl3 libzip4 \
      libcsv3 libdeflate0 libmpg123-0 libsndfile1 libsoxr0 \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build /build/src/tools/cli/rondel /build/src/tools/cli/rondel-serve /usr/local/bin/
USER 1000:1000
EXPOSE 8000 8001
ENTRYPOINT ["rondel", "serve", "--host", "0.0.0.0"]
CMD ["/models"]
