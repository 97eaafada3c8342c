"""Quantised codes as few bytes. Every decision is made in integer arithmetic."""
