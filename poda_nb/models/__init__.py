"""CLIP and the other backbones, split at any layer; the heads; and models as files."""
