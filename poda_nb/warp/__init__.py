"""Instance-Warp's ideas as plain tensor code: saliency, the warp and its inverse."""
