"""Changing an image's rank, and marking which pixels a warp uncovers."""

from opwell._bridge.image import utils
from opwell.tf._bind import bind

from_4D_image = bind(utils.from_4D_image, __name__)
get_ndims = bind(utils.get_ndims, __name__)
to_4D_image = bind(utils.to_4D_image, __name__)
unwrap = bind(utils.unwrap, __name__)
wrap = bind(utils.wrap, __name__)
