"""Workers as pods that share one volume."""

from farm.backends.kubernetes.backend import KubernetesBackend

__all__ = ["KubernetesBackend"]
