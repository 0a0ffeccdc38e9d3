"""CLIP, split at any layer, and the heads that sit on it."""
