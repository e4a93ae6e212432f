"""Settings: a site profile, the user's own config, config.h, farm.toml and the command line, in that order."""

from farm.settings.load import load_settings
from farm.settings.model import Settings

__all__ = ["Settings", "load_settings"]
