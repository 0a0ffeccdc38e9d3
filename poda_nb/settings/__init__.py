"""Typed, validated parameters and the profiles."""
