#!/usr/bin/env bash
# Installs what scripts/kube-cluster runs. Starts nothing.
set -euo pipefail

prefix=${KUBE_PREFIX:-/opt/farm-kube}
packages=(containerd runc containernetworking-plugins busybox-static iproute2 rsync)

if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
    apt-get -qq update
    DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 install -y --no-install-recommends "${packages[@]}"
fi
if [[ ! -x $prefix/bin/kubelet ]]; then
    if command -v micromamba >/dev/null; then
        micromamba create -q -y -p "$prefix" -c conda-forge 'kubernetes-server=1.34' 'kubernetes-client=1.34' etcd
    else
        echo "micromamba is missing, so the tests that need Kubernetes will be skipped" >&2
    fi
fi
