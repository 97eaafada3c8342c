"""Estimators that choose atoms, and the way they hand them to an encoder."""
