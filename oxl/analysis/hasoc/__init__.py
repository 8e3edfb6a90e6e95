"""The second paper's results: cross-validated systems, their votes and a stack of them."""
