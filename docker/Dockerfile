# A worker's image. From the top of this repository:
#   docker build -f docker/Dockerfile -t REGISTRY/farm-worker .
# --build-arg BASE=IMAGE starts from another Debian or Ubuntu image with Python 3.11 or later.
# --build-arg EXTRAS=train adds the QLoRA trainer.
ARG BASE=python:3.12-slim
FROM ${BASE}

# rsync serves `farm --host`.
RUN apt-get update \
    && apt-get install -y --no-install-recommends rsync \
    && rm -rf /var/lib/apt/lists/*

ARG EXTRAS=
RUN --mount=type=bind,target=/source,rw \
    python3 -m pip install --no-cache-dir "/source${EXTRAS:+[$EXTRAS]}"

USER 1000:1000
CMD ["farm", "--help"]
