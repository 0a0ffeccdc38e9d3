"""Typed, nested settings, the profiles that fill them, and registries of names."""
