"""The `[kubernetes]` section, which both the `kubernetes` and the `runai` back end read. See docs/kubernetes.md."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class KubernetesSettings:
    image: str | None = None
    pull_policy: Literal["Always", "IfNotPresent", "Never"] | None = None
    pull_secret: str | None = None
    python: str = "python3"  # in the pod: an interpreter that has farm
    context: str | None = None
    namespace: str | None = None
    volume: str | None = None  # the name of a PersistentVolumeClaim
    mount_path: str = "/scratch"
    local_path: str | None = None  # where this machine mounts the volume, if not at mount_path
    user_id: int | None = None
    group_id: int | None = None
    node_selector: tuple[str, ...] = ()  # "label=value"
    scheduler_name: str | None = None
    gpu_resource: str = "nvidia.com/gpu"
    pass_env: tuple[str, ...] = ()  # names or patterns, beside those of W&B, Comet and Hugging Face
    keep_seconds: int = 3600  # how long a finished job stays for inspection
    workload: Literal["training", "job"] = "training"  # on run:ai: TrainingWorkloads, or plain Jobs
    node_pools: tuple[str, ...] = ()  # on run:ai
