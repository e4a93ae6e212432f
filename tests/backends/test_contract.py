import pytest

from tests.backends.contract import BackendContract


class TestLocal(BackendContract):
    @pytest.fixture
    def site(self, project):
        return project


class TestSlurm(BackendContract):
    @pytest.fixture
    def site(self, cluster):
        return cluster
