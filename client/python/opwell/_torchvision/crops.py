"""torchvision's crop, resize, padding and conversion transforms."""
