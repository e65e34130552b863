"""The image kernels beside CV-CUDA, their other peers and a device copy, over what users vary."""
