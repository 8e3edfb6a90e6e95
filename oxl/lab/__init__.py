"""The students' lab: its models, its self-checks and its directory."""

from oxl.lab import checks
from oxl.lab.session import Lab

__all__ = ["Lab", "checks"]
