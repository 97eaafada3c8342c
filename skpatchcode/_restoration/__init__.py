"""Denoising and inpainting: a model of the noise, a sparse pass, and a group pass."""
