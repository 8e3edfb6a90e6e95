"""Cross-lingual transfer for offensive-language detection."""

import logging
import sys

from oxl.errors import OxlError

__all__ = ["OxlError"]

# Unlike sys.stderr, this stream reaches the terminal under papermill. Jupyter shows it in the cell.
logging.getLogger(__name__).addHandler(logging.StreamHandler(sys.__stderr__))
logging.getLogger(__name__).setLevel(logging.INFO)
