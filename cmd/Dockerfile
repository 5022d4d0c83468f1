# This file has never been built. From the repository's root: docker build -f cmd/Dockerfile .
FROM python:3.11-bookworm AS build
COPY . /src
RUN /src/hack/build.sh

# The executable needs a glibc as new as the one that it was built on.
FROM debian:bookworm-slim
COPY --from=build /src/dist/netctl /usr/local/bin/netctl
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/netctl"]
