"""Denoising: the noise level, the sparse pass, the non-local pass, the estimator."""
