# The agent, with cuda-gdb and py-spy. From the checkout's root:
#     docker build -f deploy/agent/Dockerfile -t wavewatch-agent .
FROM mambaorg/micromamba:2 AS build
USER root
WORKDIR /source
COPY . .
RUN deploy/agent/build /opt/wavewatch-agent

FROM debian:bookworm-slim
COPY --from=build /opt/wavewatch-agent /opt/wavewatch-agent
ENV PATH=$PATH:/opt/wavewatch-agent/bin WAVEWATCH_DATA=/var/lib/wavewatch-agent
# NVIDIA's container runtime then mounts the driver, and takes no GPU away from the jobs.
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
ENTRYPOINT ["wavewatch"]
CMD ["agent"]
