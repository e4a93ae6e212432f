#!/usr/bin/env bash
# Installs what scripts/kube-cluster runs. Starts nothing.
set -euo pipefail

prefix=${KUBE_PREFIX:-/opt/farm-kube}
"$(dirname "$0")/../apt-install" containerd runc containernetworking-plugins busybox-static iproute2 rsync
if [[ ! -x $prefix/bin/kubelet ]]; then
    if command -v micromamba >/dev/null; then
        micromamba create -q -y -p "$prefix" -c conda-forge 'kubernetes-server=1.34' 'kubernetes-client=1.34' etcd
    else
        echo "micromamba is missing, so the tests that need Kubernetes will be skipped" >&2
    fi
fi
