"""The spectral functions of `tf.signal`, each with a framework before its own arguments."""
