"""torchvision's warping transforms."""
