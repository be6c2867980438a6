# One image for Prefect's server and worker and for every Ray node. torch's wheel brings its own CUDA libraries.
# From the project's root: docker build -f infra/Dockerfile -t rtw-video .
FROM python:3.11-slim-bookworm

# KubeRay's health probes call wget, and Ray's cluster launcher copies files with rsync.
RUN apt-get update \
    && apt-get install -y --no-install-recommends rsync wget \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/rtw-video
COPY pyproject.toml constraints.txt README.md prefect.yaml ./
COPY configs configs
COPY flows flows
COPY rtw_tasks rtw_tasks
RUN pip install --no-cache-dir --constraint constraints.txt .

RUN useradd --create-home --uid 1000 rtw && install -d -o rtw /home/rtw/.prefect /home/rtw/.cache
USER rtw
ENV RAY_USAGE_STATS_ENABLED=0 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    DO_NOT_TRACK=1 \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
