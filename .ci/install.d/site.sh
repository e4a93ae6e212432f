#!/bin/bash
# What tests/site runs against: Lmod, sshd, rsync, a C shell, busybox for an image, and Apptainer from conda-forge.
set -euo pipefail

packages=(lmod openssh-client openssh-server rsync tcsh busybox-static git)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
fi

prefix=/opt/farm-apptainer
if ! command -v apptainer >/dev/null && [ ! -x "$prefix/bin/apptainer" ]; then
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge apptainer
fi
