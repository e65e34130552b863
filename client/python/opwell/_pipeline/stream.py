"""Running a pipeline in the background, and over many batches."""

from opwell._pipeline.mixin import Mixin


class StreamMethods(Mixin):
    pass
