"""Sparse coders. Arrays in, arrays out: nothing here imports scikit-learn."""
