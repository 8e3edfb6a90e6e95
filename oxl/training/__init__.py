"""The estimators and their registry. `settings`, `registry` and `estimator` import no torch."""
