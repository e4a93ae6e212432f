#!/bin/bash
# What tests/warm needs: the oldest Python that cases may use. Its stand-in for the CUDA driver takes the system's cc.
set -euo pipefail

prefix=/opt/farm-python39
if ! compgen -G "$HOME/.pyenv/versions/3.9*/bin/python" >/dev/null && [ ! -x "$prefix/bin/python" ]; then
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge python=3.9
fi
