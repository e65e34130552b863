"""`opwell.image` on a framework's tensors, written once for TensorFlow and PyTorch.

Values and gradients are computed on NumPy arrays (`ops`). Around that, `image` has what a trace
needs before there are any values, and `calls` joins the two to a `Framework`.
"""
