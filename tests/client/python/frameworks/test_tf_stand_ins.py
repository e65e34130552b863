"""The modules of TensorFlow Addons that `opwell.tf` lacks, and importing it by Addons' name."""

import functools
import importlib
import re
import sys

import pytest

import opwell

tf = pytest.importorskip("tensorflow")
tfa = pytest.importorskip("opwell.tf")

MODULES = [tfa.optimizers, tfa.layers, tfa.losses, tfa.metrics, tfa.activations, tfa.utils.types]


@pytest.mark.parametrize(
    ("module", "name", "advice"),
    [
        ("optimizers", "AdamW", "Use keras.optimizers.AdamW"),
        ("optimizers", "Yogi", "replacement in keras.optimizers"),
        ("layers", "InstanceNormalization", r"GroupNormalization\(groups=-1\)"),
        ("losses", "SigmoidFocalCrossEntropy", "keras.losses.BinaryFocalCrossentropy"),
        ("metrics", "RSquare", "keras.metrics.R2Score"),
        ("utils.types", "Initializer", "keras.initializers.Initializer"),
    ],
)
def test_the_error_names_the_replacement(module, name, advice):
    with pytest.raises(AttributeError, match=advice):
        functools.reduce(getattr, [*module.split("."), name], tfa)
    with pytest.raises(ImportError, match=advice):
        exec(f"from opwell.tf.{module} import {name}")


@pytest.mark.skipif(not hasattr(tf.keras, "ops"), reason="the names are Keras 3's")
def test_keras_has_the_replacements():
    advice = " ".join(x for module in MODULES for x in module._replacements.values())
    names = re.findall(r"\b(?:keras|tf)(?:\.\w+)+", advice)
    assert len(names) > 40
    for root, *path in (name.split(".") for name in names):
        functools.reduce(getattr, path, tf if root == "tf" else tf.keras)


@pytest.fixture
def without_addons():
    def take():
        names = [name for name in sys.modules if name.startswith("tensorflow_addons")]
        return {name: sys.modules.pop(name) for name in names}

    real = take()
    yield
    take()
    sys.modules.update(real)


def test_it_answers_to_addons_name(without_addons):
    tfa.install_as_addons()
    tfa.install_as_addons()
    names = {}
    exec("import tensorflow_addons.image.filters, tensorflow_addons.utils.types", names)
    exec("from tensorflow_addons.image.dense_image_warp import interpolate_bilinear", names)
    exec("from tensorflow_addons import image", names)
    assert (names["tensorflow_addons"], names["image"]) == (tfa, tfa.image)
    assert names["interpolate_bilinear"] is tfa.image.interpolate_bilinear
    with pytest.raises(ImportError, match=r"keras\.optimizers\.Lamb"):
        exec("from tensorflow_addons.optimizers import LAMB")
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("tensorflow_addons.seq2seq")


def test_it_does_not_replace_an_addons_that_is_in_use(without_addons):
    sys.modules["tensorflow_addons"] = re
    with pytest.raises(opwell.FailedPreconditionError, match="already been imported"):
        tfa.install_as_addons()
