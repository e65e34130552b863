"""The functions of `tfa.image`, each with a framework before its own arguments.

Here is only what TensorFlow Addons does while it is traced: the static shapes, the random draws,
and the checks that raise ValueError or TypeError. The others are made when the op runs.
"""
