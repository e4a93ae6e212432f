import pytest


@pytest.fixture(autouse=True)
def user_folder(tmp_path_factory, monkeypatch):
    config = tmp_path_factory.mktemp("config")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(config))
    monkeypatch.delenv("FARM_SITES", raising=False)
    (config / "farm" / "sites").mkdir(parents=True)
    return config / "farm"
