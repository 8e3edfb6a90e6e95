"""Reading a user's file of texts and labels."""

from oxl.files.dataset import Labelled, read
from oxl.files.names import Options

__all__ = ["Labelled", "Options", "read"]
