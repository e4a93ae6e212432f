from farm_trainer.compose import compose
from tests.trainer.support import weights


def test_quantised_weights_from_host_memory_give_the_same_adapter(trainer, tiny, monkeypatch):
    """The route that a GPU takes, on the CPU."""
    from farm_trainer import base, kept, session

    cold = trainer.run("cold")
    recipe = base.recipe_for(compose(trainer.settings), tiny, "fp32")
    stored = kept.store(recipe, "cpu")
    monkeypatch.setattr(session, "kept_base", lambda wanted, device: (kept.restore(stored, wanted, str(device)), True))
    assert weights(trainer.run("warm")) == weights(cold)
