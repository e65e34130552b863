"""torchvision's colour, filter and erasing transforms."""
