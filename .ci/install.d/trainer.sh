#!/usr/bin/env bash
# The trainer's libraries. Only the tests pin torch; it comes first so that nothing pulls in another build.
set -euo pipefail

pip install --quiet torch==2.13.0
pip install --quiet torch==2.13.0 accelerate 'bitsandbytes>=0.50' datasets 'hydra-core>=1.3' 'peft>=0.22' \
    'transformers>=5.27'
