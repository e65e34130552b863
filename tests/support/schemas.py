"""Holding the daemon's results to the rules in the ops' schemas."""

import numpy as np

from opwell import Step
from opwell._arrays import as_array
from opwell._schemas import SCHEMAS
from opwell._specs import Spec, output_specs
from opwell._transport.files import Files

DTYPES = {name: tuple(schema.dtypes) for name, schema in SCHEMAS.items()}
# These are steps and Pipeline methods, but not functions of opwell.image.
PIPELINE_OPS = (
    *("decode_image", "decode_mask", "crop", "resize", "flip", "normalize", "identity"),
    *("affine", "perspective", "elastic", "jpeg_compress", "whisper_features"),
    *("center_crop", "random_crop", "random_area_crop", "pad", "zoom_out"),
    *("resize_side", "resize_by", "to_dtype", "channels_first"),
    *("adjust_brightness", "adjust_contrast", "adjust_saturation", "adjust_sharpness"),
    *("adjust_hue", "adjust_gamma", "grayscale", "grayscale_to_rgb", "permute_channels"),
    *("invert", "posterize", "solarize", "autocontrast", "equalize_histogram", "color_jitter"),
    *("gaussian_blur", "gaussian_noise", "erase", "erase_random_box", "mixup", "cutmix"),
)
# Of a larger request, only the first items are checked.
_MOST_ITEMS = 8
_GEOMETRY = Spec(np.dtype(np.float64), (11,))


def _item(batch, index):
    return as_array(batch[index if len(batch) > 1 else 0], "an item")


def assert_follows_rules(inputs, steps, wanted, result):
    """Each size must be the rule's, unless a rule in the chain says that it is unknown."""
    if any(step.op not in SCHEMAS for step in steps):
        return
    rules = [output.shape for step in steps for output in SCHEMAS[step.op].outputs]
    may_be_unknown = any("unknown" in rule for rule in rules)
    for index in set(range(min(len(inputs), _MOST_ITEMS))) - result.errors.keys():
        item = np.empty(1, np.uint8) if isinstance(inputs, Files) else _item(inputs, index)
        spec, by_name = Spec(item.dtype.newbyteorder("="), item.shape), {}
        first_outputs = {-1: spec}
        for at, step in enumerate(steps):
            args = {name: _item(batch, index)[None] for name, batch in step.args.items()}
            spec = first_outputs[step.attrs.get("from_step", at - 1)]
            is_taken = args.pop("when", True)
            specs = output_specs(Step(step.op, step.attrs, args), spec) if is_taken else [spec]
            spec = first_outputs[at] = specs[0]
            names = ["", "geometry", *(output.name for output in SCHEMAS[step.op].outputs)]
            for name, each in zip(names, [spec, _GEOMETRY, *specs], strict=True):
                by_name[at, name] = by_name[at - len(steps), name] = each
        expected = [by_name[(-1, x) if isinstance(x, str) else x] for x in wanted] or [spec]
        for output, (dtype, shape) in zip(result.outputs, expected, strict=True):
            actual, ops = output[index], [step.op for step in steps]
            assert actual.dtype == dtype, ops
            for size, real in zip(shape, actual.shape, strict=True):
                assert size == real or (size is None and may_be_unknown), (ops, shape, actual.shape)
