"""The measurements of `oxl bench`: each speed goal beside its baseline, in one run."""
