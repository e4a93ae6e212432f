import os
import shutil
import subprocess

import pytest

from tests.site.beds import APPTAINER, Cluster, Project, make_image


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def make_cluster(project):
    if not (os.path.exists("/usr/sbin/sshd") and shutil.which("rsync")):
        pytest.skip("sshd and rsync are not installed")
    made = []

    def make(env=()):
        made.append(Cluster(project, env))
        return made[-1]

    yield make
    for cluster in made:
        cluster.close()


@pytest.fixture
def cluster(make_cluster):
    return make_cluster()


@pytest.fixture(scope="session")
def sandbox(tmp_path_factory):
    if not (APPTAINER and shutil.which("busybox")):
        pytest.skip("Apptainer and busybox are not installed")
    root = make_image(tmp_path_factory.mktemp("image"))
    if (tried := subprocess.run([APPTAINER, "exec", "--userns", root, "true"], capture_output=True)).returncode:
        pytest.skip(f"Apptainer cannot run here: {tried.stderr.decode()}")
    return root


@pytest.fixture
def image(sandbox, project):
    project.env["PATH"] += f":{os.path.dirname(APPTAINER)}"
    return sandbox


@pytest.fixture
def on_slurm(project, slurm):
    project.env["SLURM_CONF"] = slurm.env["SLURM_CONF"]
    project.use_backend("slurm")
    yield project
    if project.para.exists():
        project.start("kill").wait()
