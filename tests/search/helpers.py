import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage


def storage_at(path):
    return JournalStorage(JournalFileBackend(str(path)))


def study_at(path):
    return optuna.load_study(study_name=None, storage=storage_at(path))
