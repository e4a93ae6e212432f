"""The journal is written by hand, so real Optuna and its dashboard read everything back."""

import json
import math
from wsgiref.util import setup_testing_defaults

import optuna
import optuna_dashboard
import pytest

from farm.search.journal import MAX_STEPS, Journal
from farm.search.trial import Trial
from farm.sweep import points
from tests.search.helpers import storage_at, study_at
from tests.sweep.helpers import sweep_of

PARAMETERS = {
    "lr": {"distribution": "log_uniform_values", "min": 1e-4, "max": 0.1},
    "size": {"distribution": "q_log_uniform_values", "min": 1, "max": 30, "q": 8},
    "noise": {"distribution": "normal"},
    "model": {"parameters": {"shape": {"values": [[1, 2], None, "é"]}}},
}


@pytest.fixture
def sweep(tmp_path):
    return sweep_of(tmp_path, PARAMETERS, "random", metric={"name": "acc", "goal": "maximize"})


@pytest.fixture
def trials(sweep):
    return {
        i: Trial(i, params, "done", [[0.1, i / 10]], 1, 1, 1e9 + i, 1e9 + i + 2)
        for i, params in enumerate(points(sweep, 8, 1), 1)
    }


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.log"


def cases_in(path):
    return {trial.user_attrs["case"]: trial for trial in study_at(path).trials}


def test_optuna_reads_every_outcome(path, sweep, trials):
    trials[1].state, trials[2].state, trials[3].state, trials[4].state = "failed", "pruned", "running", "interrupted"
    trials[5].curves = [[0.1, math.nan]]
    trials[6].curves = [[0.0] * 10_001]
    Journal(path, sweep, "para").update(trials)

    study, found = study_at(path), cases_in(path)
    states = {case: trial.state.name for case, trial in found.items()}
    assert states == {1: "FAIL", 2: "PRUNED", 5: "FAIL", 6: "COMPLETE", 7: "COMPLETE", 8: "COMPLETE"}
    assert (study.study_name, study.metric_names, study.best_value) == ("para", ["acc"], 0.8)
    assert found[8].intermediate_values == {1: 0.1, 2: 0.8}
    assert found[8].duration.total_seconds() == 2
    assert max(found[6].intermediate_values) == 10_001
    assert len(found[6].intermediate_values) <= MAX_STEPS + 1
    for case, trial in found.items():
        params = dict(trials[case].params)
        shape = params.pop("model")["shape"]
        assert trial.params == params | {"model.shape": "[1, 2]" if shape == [1, 2] else shape}
    copy = optuna.create_study(direction="maximize")
    copy.add_trials(study.trials)  # checks every value against its distribution


def test_the_dashboard_serves_it(path, sweep, trials):
    Journal(path, sweep, "para").update(trials)
    app = optuna_dashboard.wsgi(storage_at(path))

    def get(url):
        environ = {"PATH_INFO": url}
        setup_testing_defaults(environ)
        return json.loads(b"".join(app(environ, lambda status, *_: status == "200 OK" or pytest.fail(status))))

    detail = get("/api/studies/0")
    assert len(detail["trials"]) == 8
    assert detail["has_intermediate_values"]
    assert [space["name"] for space in detail["intersection_search_space"]] == ["lr", "model.shape", "noise", "size"]
    assert len(get("/api/studies/0/param_importances")["param_importances"][0]) == 4


def test_writers_in_turn_only_append_and_keep_what_others_wrote(path, sweep, trials):
    writers = [Journal(path, sweep, "para"), Journal(path, sweep, "para")]
    before = b""
    for count in range(9):
        writers[count % 2].update({i: trials[i] for i in range(1, count + 1)})
        assert path.read_bytes().startswith(before)
        study_at(path).set_user_attr("note", count)
        before = path.read_bytes()
    assert [trial.user_attrs["case"] for trial in study_at(path).trials] == list(range(1, 9))


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: None,
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: data[:-40],
        lambda data: b"".join(data.splitlines(True)[:1]),
        lambda data: b"".join(data.splitlines(True)[:4]),
        lambda data: data + data.splitlines(True)[-1],
        lambda data: data + b"\0" * 50 + b"\n",
    ],
)
@pytest.mark.parametrize("same_writer", [True, False])
def test_a_damaged_journal_is_rebuilt(path, sweep, trials, damage, same_writer):
    journal = Journal(path, sweep, "para")
    journal.update(trials)
    damaged = damage(path.read_bytes())
    path.unlink() if damaged is None else path.write_bytes(damaged)
    (journal if same_writer else Journal(path, sweep, "para")).update(trials)
    assert [trial.user_attrs["case"] for trial in study_at(path).trials] == list(range(1, 9))
    assert study_at(path).metric_names == ["acc"]


def test_a_case_is_one_trial_with_its_final_outcome(path, sweep, trials):
    journal = Journal(path, sweep, "para")
    trials[1].state = "failed"
    journal.update(trials)
    trials[1].state, trials[1].attempt = "done", 2
    trials[2].state, trials[2].generation = "pending", 2
    trials[9] = Trial(9, {"lr": 5.0, "model": {"shape": "new"}}, "done", [[1.0]])
    journal.update(trials)
    found = cases_in(path)
    assert len(study_at(path).trials) == len(found) == 8
    assert found[1].state.name == "COMPLETE"
    assert 2 not in found
    assert found[9].params == {"lr": 5.0, "model.shape": "new"}


def test_several_objectives(tmp_path, path):
    sweep = sweep_of(tmp_path, {"x": {"min": 1, "max": 3}}, metrics=[{"name": "a"}, {"name": "b", "goal": "maximize"}])
    values = {1: (1, 1), 2: (2, 2), 3: (2, 1)}
    Journal(path, sweep, "p").update({i: Trial(i, {"x": i}, "done", [[a], [b]]) for i, (a, b) in values.items()})
    assert sorted(trial.params["x"] for trial in study_at(path).best_trials) == [1, 2]


def test_with_no_metric_the_value_is_the_duration_and_long_lists_are_not_repeated(tmp_path, path):
    sweep = sweep_of(tmp_path, {"file": {"values": [f"f{i}" for i in range(500)]}})
    Journal(path, sweep, "p").update({1: Trial(1, {"file": "f7"}, "done", started=5, ended=8)})
    assert (cases_in(path)[1].value, cases_in(path)[1].user_attrs["params.file"]) == (3, "f7")
    assert b"f499" not in path.read_bytes()
