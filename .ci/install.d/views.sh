#!/bin/bash
# What tests/views runs against: a browser for the report, a terminal for the live views, and shells to complete in.
set -euo pipefail

packages=(chromium fonts-liberation tmux zsh fish)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
fi
