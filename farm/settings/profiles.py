"""Finding the user's own config and the site profiles."""

import os
from pathlib import Path

import farm_templates
from farm.errors import FarmError


def user_directory() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")) / "farm"


def user_config() -> Path:
    return user_directory() / "config.toml"


def profiles() -> dict[str, Path]:
    """Every profile by name. The user's hide a lab's, which hide those that are shipped."""
    labs = [Path(entry) for entry in os.environ.get("FARM_SITES", "").split(os.pathsep) if entry]
    folders = [Path(farm_templates.__file__).with_name("sites"), *reversed(labs), user_directory() / "sites"]
    return {path.stem.lower(): path for folder in folders for path in sorted(folder.glob("*.toml"))}


def find_profile(site: str, start: Path) -> Path:
    """The file that `site` names, or is the path of, relative to `start`."""
    if _is_path(site):
        path = start / os.path.expanduser(os.path.expandvars(site))
        if not path.is_file():
            raise FarmError(f"the site profile {path} does not exist")
        return path
    known = profiles()
    if site.lower() in known:
        return known[site.lower()]
    from difflib import get_close_matches

    guess = "".join(f"did you mean {name}? " for name in get_close_matches(site.lower(), known, 1))
    raise FarmError(
        f"unknown site {site!r}; {guess}There are: {', '.join(sorted(known))}. "
        f"Add your own as {user_directory() / 'sites' / site}.toml"
    )


def site_reference(site: str) -> str:
    """What to write in farm.toml for `--site`: a name as it is, a path in a form that holds from anywhere."""
    return str(find_profile(site, Path.cwd()).resolve()) if _is_path(site) else site


def _is_path(site: str) -> bool:
    return site.endswith(".toml") or "/" in site
