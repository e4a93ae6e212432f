#!/bin/bash
# A private SLURM cluster, two mounts of one directory, the shell linter, and a new Python of conda's.
set -euo pipefail

"$(dirname "$0")/../apt-install" slurmctld slurmd slurm-client munge bindfs iproute2 shellcheck git

prefix=/opt/farm-conda-python
[ -x "$prefix/bin/python" ] || micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge python=3.14
