#!/bin/bash
# A private SLURM cluster, two mounts of one directory, and the shell linter.
set -euo pipefail

packages=(slurmctld slurmd slurm-client munge bindfs iproute2 shellcheck git)
if ! dpkg -s "${packages[@]}" > /dev/null 2>&1; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
fi
