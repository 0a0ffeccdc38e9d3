"""Saved models in use: predicting on images and videos, and exporting."""
