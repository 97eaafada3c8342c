"""Patches to sparse codes and back (Marcos, section 3.3)."""
