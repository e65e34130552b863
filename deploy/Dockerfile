# From the repository's root:  docker build -f deploy/Dockerfile --target cuda -t opwell:cuda .
# The other targets are cpu and rocm.
ARG DEBIAN_12=docker.io/library/debian:12-slim
# The first Debian whose HIP knows gfx950 and gfx12xx, and can share memory with a trainer.
ARG DEBIAN_ROCM=docker.io/library/debian:sid-slim

FROM ${DEBIAN_12} AS build
WORKDIR /source
COPY scripts/setup.sh scripts/
RUN bash -c 'source scripts/setup.sh && need_packages "${BUILD_PACKAGES[@]}" patchelf:patchelf'
COPY . .
RUN bash -c 'source scripts/setup.sh && build release opwell_programs' && \
    cmake --install build --prefix /opt/opwell --component daemon && \
    deploy/gather-libraries.sh /opt/opwell

FROM build AS build-cuda
RUN bash -c 'source scripts/setup.sh && need_nvcc && rm -r build && build release opwell_cuda' && \
    cmake --install build --prefix /opt/opwell --component cuda --strip && \
    .venv/bin/pip install --target /tmp/cuda 'cuda-toolkit[cufft,nvjitlink]==13.0.*' && \
    cd /tmp/cuda/nvidia/cu13/lib && cp libcufft.so.* libnvJitLink.so.* /opt/opwell/lib

FROM ${DEBIAN_ROCM} AS build-rocm
WORKDIR /source
COPY . .
RUN scripts/build-rocm.sh --here

# The socket belongs to the image user's group. A trainer must join that group and mount /run/opwell.
FROM ${DEBIAN_12} AS runtime
RUN install -d -o 10001 -g 10001 -m 770 /run/opwell
ENV PATH=/opt/opwell/bin:$PATH OPWELL_GROUP=10001 OPWELL_LISTEN=unix:/run/opwell/opwelld.sock \
    OPWELL_ADDRESS=unix:/run/opwell/opwelld.sock
USER 10001:10001
HEALTHCHECK --interval=10s --start-period=30s CMD ["opwell", "health", "--timeout=3"]
ENTRYPOINT ["opwelld"]

FROM ${DEBIAN_ROCM} AS rocm
RUN apt-get update && apt-get install -y --no-install-recommends libamdhip64-6 libhipfft0 && \
    rm -r /var/lib/apt/lists/* && install -d -o 10001 -g 10001 -m 770 /run/opwell
COPY --from=build /opt/opwell /opt/opwell
COPY --from=build-rocm /source/build-rocm/lib/opwell /opt/opwell/lib/opwell
ENV PATH=/opt/opwell/bin:$PATH OPWELL_GROUP=10001 OPWELL_LISTEN=unix:/run/opwell/opwelld.sock \
    OPWELL_ADDRESS=unix:/run/opwell/opwelld.sock OPWELL_DEVICE=hip
# HIP and rocFFT compile kernels as they run, so /tmp must be writable.
ENV ROCFFT_RTC_CACHE_PATH=/tmp/rocfft.db
USER 10001:10001
HEALTHCHECK --interval=10s --start-period=30s CMD ["opwell", "health", "--timeout=3"]
ENTRYPOINT ["opwelld"]

# NVIDIA's container toolkit supplies the driver. GKE only mounts it, at /usr/local/nvidia.
FROM runtime AS cuda
COPY --from=build-cuda /opt/opwell /opt/opwell
ENV OPWELL_DEVICE=cuda OPWELL_FFT_LIBRARY=/opt/opwell/lib/libcufft.so.12 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    CUDA_CACHE_PATH=/tmp/cuda

FROM runtime AS cpu
COPY --from=build /opt/opwell /opt/opwell
