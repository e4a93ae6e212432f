#!/bin/bash
# A private SLURM cluster, two mounts of one directory, the shell linter, and a new Python of conda's.
set -euo pipefail

packages=(slurmctld slurmd slurm-client munge bindfs iproute2 shellcheck git)
if ! dpkg -s "${packages[@]}" > /dev/null 2>&1; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
fi

prefix=/opt/farm-conda-python
[ -x "$prefix/bin/python" ] || micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge python=3.14
