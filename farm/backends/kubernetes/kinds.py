"""Which kind of workload a back end sends."""

from farm.backends.kubernetes.training import TrainingWorkloads
from farm.backends.kubernetes.workloads import Jobs, Workloads
from farm.settings import Settings

KINDS: dict[str, Workloads] = {kind.kind: kind for kind in (Jobs(), TrainingWorkloads())}


def workloads_for(backend: str, settings: Settings) -> Workloads:
    if backend != "runai":
        return Jobs()
    return TrainingWorkloads() if settings.kubernetes.workload == "training" else Jobs("runai-scheduler")
