import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farm.errors import FarmError
from farm.settings import Settings, load_settings
from farm.settings.model import key_types
from farm.settings.profiles import profiles
from farm.settings.values import BadSetting, checked

pytestmark = pytest.mark.quick


def load(root, text, **overrides):
    (root / "farm.toml").write_text(text)
    return load_settings(root, overrides)


def test_each_layer_overrides_those_before_it(tmp_path, user_folder):
    (user_folder / "sites/lab.toml").write_text("[job]\npartition='s'\naccount='s'\nmax_jobs=1\ncpus=1\ntime='1'")
    (user_folder / "config.toml").write_text("site='lab'\n[job]\naccount='u'\nmax_jobs=2\nnode_cores=2\ncpus=2")
    (tmp_path / "config.h").write_text("export NJOBS_MAX=3\nexport NWHOLE=3\n")
    loaded = load(tmp_path, "[job]\nnode_cores=4\ncpus=4", **{"job.cpus": 5, "job.time": None})
    keys = ["memory", "time", "account", "max_jobs", "node_cores", "cpus"]
    assert [(getattr(loaded.job, key), loaded.origin(f"job.{key}")) for key in keys] == [
        (None, "default"),
        ("1", "site"),
        ("u", "user"),
        (3, "config.h"),
        (4, "farm.toml"),
        (5, "command line"),
    ]


def test_tables_merge_and_lists_replace(tmp_path, user_folder):
    (user_folder / "config.toml").write_text("[env]\nmodules=['a']\nvariables={A='1', B='1'}")
    env = load(tmp_path, "[env]\nmodules='b'\n[env.variables]\nB=2\nC=false").env
    assert (env.modules, env.variables) == (("b",), {"A": "1", "B": "2", "C": "false"})


def test_settings_survive_json_and_keys_of_other_versions(tmp_path):
    loaded = load(tmp_path, "site='pegasus'\n[case]\npreload=['torch']\ntimeout='1h30m'")
    stored = json.loads(json.dumps(loaded.to_dict()))
    stored["case"]["novel"] = stored["novel"] = 1
    again = Settings.from_dict(stored)
    assert again == loaded
    assert (again.case.timeout, again.origin("container.runtime")) == (5400, "site")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[job]\n\nacount='a'", "line 3: unknown key job.acount; did you mean job.account?"),
        ("[job]\nmem='4G'", "did you mean job.memory?"),
        ("[job]\nslots=2", "did you mean case.slots (slots under [case])?"),
        ("time='1:00'", "line 1: unknown key time; did you mean job.time"),
        ("[job]\nsite='fir'", "did you mean site (above the first section)?"),
        ("#\n[enviroment]\nmodules=[]", "line 3: unknown key enviroment.modules; did you mean env.modules"),
        ("[wandb]\napi_key='0123456789'", "secrets belong in the project's .env"),
        ("job=3", "job is a section"),
        ("[case]\nslots='many'", "line 2: case.slots must be a whole number"),
        ("[case]\nslots=0", "must be more than 0"),
        ("[case]\nretries=true", "must be a whole number"),
        ("[case]\nmargin=-1", "a number of seconds"),
        ("[case]\ntimeout='1:30'", 'a duration such as "10m"'),
        ("[case]\nsignal='TREM'", "must name a signal"),
        ("[job]\nbackend='pbs'", 'one of "slurm"'),
        ("[job]\ntime=01:00:00", "job.time must be text"),
        ("[job]\naccount=def-x", 'line 2: invalid value; write key = "text"'),
        ("[job]\naccount=“x”", "use straight quotes"),
        ("[case]\nlean=True", "write true or false"),
        ("[job]\n[job]", "write each section and each key once"),
        ("site='narvl'", "did you mean narval?"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(tmp_path, text, message):
    with pytest.raises(FarmError, match=re.escape(message)) as caught:
        load(tmp_path, text)
    assert "farm.toml" in str(caught.value)


@pytest.mark.parametrize("line", ["HF_TOKEN='hf_sesame123'", "PIP_INDEX_URL='https://me:sesame123@host/simple'"])
def test_a_secret_is_refused_and_not_repeated(tmp_path, line):
    with pytest.raises(FarmError, match=r"move it to \.env") as caught:
        load(tmp_path, f"[env.variables]\n{line}")
    assert "sesame" not in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    (tmp_path / "farm.toml").write_bytes(newline.join(["[job]", "account = 'béluga'"]).encode(encoding))
    (tmp_path / "config.h").write_bytes(newline.join(["# é", "export NWHOLE=8"]).encode(encoding))
    job = load_settings(tmp_path).job
    assert (job.account, job.node_cores) == ("béluga", 8)


@pytest.mark.parametrize("name", sorted(profiles()))
def test_every_shipped_profile_loads_before_its_farm_exists(tmp_path, name):
    loaded = load_settings(tmp_path / "unmade", {"site": name})
    assert loaded.site == name
    assert "site" in loaded.origins.values()


def test_a_lab_adds_a_profile_as_one_file(tmp_path, monkeypatch):
    (tmp_path / "ours.toml").write_text("site='narval'\n[job]\naccount='rrg-lab'")
    by_path = load(tmp_path, "site='ours.toml'")
    monkeypatch.setenv("FARM_SITES", str(tmp_path))
    for loaded in (by_path, load(tmp_path, "site='ours'")):
        assert (loaded.job.account, loaded.env.wheelhouse) == ("rrg-lab", True)
    (tmp_path / "ours.toml").write_text("site='ours'")
    with pytest.raises(FarmError, match="builds on itself"):
        load_settings(tmp_path)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    st.sampled_from(sorted(key_types())) | st.text(),
    st.recursive(
        st.booleans() | st.integers() | st.floats() | st.text() | st.dates(),
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
        max_leaves=3,
    ),
)
def test_any_value_is_refused_or_can_be_frozen(key, value):
    try:
        accepted = checked(key, value)
    except BadSetting as error:
        assert key in str(error)
    else:
        assert checked(key, json.loads(json.dumps(accepted, allow_nan=False))) == accepted


def test_the_manual_has_every_key_with_its_default():
    documented, section = {}, ""
    for line in (Path(__file__).parents[2] / "docs/settings.md").read_text().splitlines():
        if heading := re.fullmatch(r"## `\[(\w+)\]`", line):
            section = heading[1]
        elif line.startswith("## "):
            section = ""
        elif section and (row := re.match(r"\| `(\w+)` \| *(?:`(.*?)`)? *\|", line)):
            documented[f"{section}.{row[1]}"] = json.loads(row[2]) if row[2] else None
    defaults = {key: list(v) if isinstance(v, tuple) else v for key, v in Settings().values().items() if key != "site"}
    assert documented == {key: None if value in ([], {}) else value for key, value in defaults.items()}
