"""What runs inside a case. Its Python may be old and lack farm, so: standard library only, Python 3.9 and later."""

from .support import support_env

__all__ = ["support_env"]
