"""Learning from unlabelled target images, with a teacher that trails the model."""
