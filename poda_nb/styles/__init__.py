"""PIN and style mining, as plain tensor code."""
