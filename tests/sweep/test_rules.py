"""What the `farm:` key adds to W&B's language."""

import pytest

from farm.errors import FarmError
from farm.sweep import points
from tests.sweep.helpers import sweep_of

pytestmark = pytest.mark.quick
TRAINING = {"optimizer": {"values": ["adam", "sgd"]}, "momentum": {"values": [0, 0.9]}, "lr": {"values": [0.1, 1]}}


def listed(tmp_path, parameters, method="grid", count=None, **rules):
    return list(points(sweep_of(tmp_path, parameters, method, farm=rules), count, 1))


@pytest.mark.parametrize("size", [1, 2, 17, 64, 1000])
def test_shuffling_keeps_every_point(tmp_path, size):
    order = [params["x"] for params in listed(tmp_path, {"x": {"min": 1, "max": size}}, shuffle=True)]
    assert sorted(order) == list(range(1, size + 1))
    assert size < 3 or order != sorted(order)


def test_sobol_fills_every_cell(tmp_path):
    square = {"a": {"value": 1}, "x": {"min": 0.0, "max": 1.0}, "y": {"min": 0.0, "max": 1.0}}
    drawn = listed(tmp_path, square, "random", 64, sampler="sobol")
    assert len({(int(params["x"] * 8), int(params["y"] * 8)) for params in drawn}) == 64
    assert listed(tmp_path, square, "random", 5, sampler="sobol") == drawn[:5]


@pytest.mark.parametrize("condition", ["optimizer == 'sgd'", {"optimizer": "sgd"}, {"optimizer": ["sgd", "x"]}])
@pytest.mark.parametrize(("method", "count"), [("grid", None), ("random", 100)])
def test_a_conditional_parameter_is_absent_when_off(tmp_path, condition, method, count):
    found = listed(tmp_path, TRAINING, method, count, when={"momentum": condition})
    assert all(("momentum" in params) == (params["optimizer"] == "sgd") for params in found)
    assert len({str(params) for params in found}) == 6
    assert len(found) == (count or 6)


def test_branches_add_up_rather_than_multiply(tmp_path):
    groups = {name: {"parameters": {key: {"min": 1, "max": 5} for key in "xyz"}} for name in "abcde"}
    when = {name: {"model": name} for name in groups}
    assert len(listed(tmp_path, groups | {"model": {"values": list(groups)}}, when=when)) == 5 * 125


@pytest.mark.parametrize(
    ("exclude", "left"),
    [
        ([{"optimizer": "adam", "lr": 1.0}], 6),
        ("lr * 2 > 1 and not (optimizer in ['sgd'] or momentum == 0)", 7),
        (["0 < momentum < 1", "-lr <= -1"], 2),
    ],
)
def test_exclusions(tmp_path, exclude, left):
    assert len(listed(tmp_path, TRAINING, exclude=exclude)) == left


def test_a_comparison_with_an_absent_parameter_is_false(tmp_path):
    assert len(listed(tmp_path, TRAINING, when={"momentum": {"optimizer": "sgd"}}, exclude="momentum > 0.5")) == 4


def test_a_random_sweep_draws_again_for_an_excluded_point(tmp_path):
    found = listed(tmp_path, TRAINING, "random", 40, exclude="lr == 1")
    assert [params["lr"] for params in found] == [0.1] * 40


def test_parameters_that_vary_together(tmp_path):
    sizes = {"depth": {"values": [2, 2, 4]}, "width": {"values": [8, 16, 32]}, "lr": {"values": [1, 2]}}
    found = listed(tmp_path, sizes, together=[["width", "depth"]])
    assert [(params["depth"], params["width"]) for params in found[::2]] == [(2, 8), (2, 16), (4, 32)]


def test_repeats_run_each_point_with_each_seed(tmp_path):
    found = listed(tmp_path, {"x": {"min": 0.0, "max": 1.0}}, "random", 4, repeats={"run.seed": [5, 6]})
    assert [params["run.seed"] for params in found] == [5, 6, 5, 6]
    assert found[0]["x"] == found[1]["x"] != found[2]["x"] == found[3]["x"]


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"exclude": "open('f', 'w')"}, "not allowed"),
        ({"exclude": "lr.__class__"}, "not a parameter"),
        ({"exclude": "9 ** 9 ** 9"}, "not allowed"),
        ({"exclude": "optimizer * 9999999999 == 1"}, "not a number"),
        ({"exclude": "optimizer == sgd"}, "Text goes in quotes"),
        ({"exclude": "lr = 1"}, "cannot read"),
        ({"exclude": "lr / momentum > 1"}, "fails for lr=0.1, momentum=0"),
        ({"exclude": "lr > 0"}, "excluded"),
        ({"when": {"momentun": "lr > 0"}}, "Did you mean `momentum`"),
        ({"when": {"momentum": "lr > 0", "lr": "momentum > 0"}}, "circle"),
        ({"together": ["lr", "momentum"], "when": {"lr": {"optimizer": "sgd"}}}, "same condition"),
        ({"together": ["lr", "steps"]}, "`lr` has 2, `steps` has 3"),
        ({"repeats": 0}, "from 1 up"),
    ],
)
def test_bad_rules(tmp_path, rules, expected):
    with pytest.raises(FarmError, match=rf"line \d+: farm\..*{expected}"):
        listed(tmp_path, TRAINING | {"steps": {"values": [1, 2, 3]}}, **rules)
