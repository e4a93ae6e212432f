#!/bin/bash
# What tests/views runs against: a browser for the report, a terminal for the live views, and shells to complete in.
set -euo pipefail

"$(dirname "$0")/../apt-install" chromium fonts-liberation tmux zsh fish
