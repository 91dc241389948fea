# An image with the CPU and Vulkan back ends. docs/installing.md has the arguments that add CUDA.
ARG BUILDER=debian:13

FROM ${BUILDER} AS build
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates cmake g++ ninja-build rustup
RUN rustup default stable
WORKDIR /source
COPY . .
ARG CUDAARCHS
RUN REPRISE_CUDA=0 scripts/build && { [ -z "$CUDAARCHS" ] || scripts/build-cuda; } && tar -C /opt -xf "$(scripts/package)"

FROM debian:13-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates mesa-vulkan-drivers \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home reprise && install -d -o reprise -m 700 /cache
COPY --from=build /opt/reprise /opt/reprise
ENV PATH=/opt/reprise/bin:$PATH XDG_CACHE_HOME=/cache LLAMA_ARG_HOST=0.0.0.0 NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER reprise
VOLUME /cache
EXPOSE 8080
ENTRYPOINT ["reprise"]
