import pytest


@pytest.fixture
def project(project, tmp_path):
    """A farm of META's makes farm ask squeue, which must find no cluster but the test's own, nor search DNS for one."""
    (tmp_path / "no-cluster.conf").touch()
    project.env["SLURM_CONF"] = str(tmp_path / "no-cluster.conf")
    return project
