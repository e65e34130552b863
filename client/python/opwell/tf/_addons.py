"""The rest of TensorFlow Addons: what replaces its other modules, and answering to its name."""

import dis
import sys
import types
from collections.abc import Mapping
from typing import Any

from opwell._errors import FailedPreconditionError

_PACKAGE, _ADDONS = "opwell.tf", "tensorflow_addons"
_SCHEDULE = "keras.optimizers.schedules.LearningRateSchedule, as a base class"
_AVERAGE = "keras.optimizers.Optimizer's use_ema=True"
_DECAY = "keras.optimizers.Optimizer's weight_decay argument"
_FOCAL = "(apply_class_balancing=True)"


def _stand_in(name: str, home: str, replacements: Mapping[str, str]) -> types.ModuleType:
    """A module that can be imported, but whose every attribute is an error."""

    def missing(attribute: str) -> Any:
        advice = (
            f"Use {replacements[attribute]}"
            if attribute in replacements
            else f"Look for a replacement in {home}"
        )
        # `from module import name` would replace an AttributeError's message.
        caller = sys._getframe(1)
        is_import = caller.f_code.co_code[caller.f_lasti] == dis.opmap["IMPORT_FROM"]
        raise (ImportError if is_import else AttributeError)(
            f"opwell.tf has Addons' image functions, but not {name}.{attribute}. {advice}."
        )

    module = types.ModuleType(f"{_PACKAGE}.{name}", f"Names what replaces tfa.{name}.")
    vars(module).update(__getattr__=missing, _replacements=replacements)
    sys.modules[module.__name__] = module
    return module


def _keras(name: str, unchanged: str, **renamed: str) -> types.ModuleType:
    home = f"keras.{name}"
    return _stand_in(name, home, {each: f"{home}.{each}" for each in unchanged.split()} | renamed)


optimizers = _keras(
    "optimizers",
    "AdamW MultiOptimizer",
    LAMB="keras.optimizers.Lamb",
    SGDW="keras.optimizers.SGD(weight_decay=...)",
    MovingAverage=_AVERAGE,
    SWA=_AVERAGE,
    DecoupledWeightDecayExtension=_DECAY,
    extend_with_decoupled_weight_decay=_DECAY,
    CyclicalLearningRate=_SCHEDULE,
    ExponentialCyclicalLearningRate=_SCHEDULE,
    TriangularCyclicalLearningRate=_SCHEDULE,
    Triangular2CyclicalLearningRate=_SCHEDULE,
)
layers = _keras(
    "layers",
    "GroupNormalization MultiHeadAttention SpectralNormalization "
    + " ".join(f"Adaptive{kind}Pooling{n}D" for kind in ("Average", "Max") for n in (1, 2, 3)),
    InstanceNormalization="keras.layers.GroupNormalization(groups=-1)",
    GELU='keras.layers.Activation("gelu")',
    Sparsemax='keras.layers.Activation("sparsemax")',
)
losses = _keras(
    "losses",
    "",
    SigmoidFocalCrossEntropy=f"keras.losses.BinaryFocalCrossentropy{_FOCAL}",
    sigmoid_focal_crossentropy=f"keras.losses.binary_focal_crossentropy{_FOCAL}",
)
metrics = _keras(
    "metrics",
    "F1Score FBetaScore MeanMetricWrapper",
    RSquare="keras.metrics.R2Score",
    PearsonsCorrelation="keras.metrics.PearsonCorrelation",
)
activations = _keras(
    "activations",
    "gelu mish sparsemax",
    hardshrink="keras.activations.hard_shrink",
    softshrink="keras.activations.soft_shrink",
    tanhshrink="keras.activations.tanh_shrink",
)
utils = _stand_in("utils", "keras.utils", {})
vars(utils)["types"] = _stand_in(
    "utils.types",
    "keras or tf.types.experimental",
    {
        "TensorLike": "tf.types.experimental.TensorLike, or keras.KerasTensor for a symbol",
        "FloatTensorLike": "tf.types.experimental.TensorLike",
        "AcceptableDTypes": "tf.DType",
        "Activation": "a name or a function from keras.activations",
        "Constraint": "keras.constraints.Constraint",
        "Initializer": "keras.initializers.Initializer",
        "Optimizer": "keras.optimizers.Optimizer",
        "Regularizer": "keras.regularizers.Regularizer",
    },
)


def install_as_addons() -> None:
    """Makes `import tensorflow_addons`, and its submodules, give `opwell.tf` in this process.

    Call it before importing a library that imports Addons itself.
    """
    if sys.modules.get(_ADDONS) not in (None, sys.modules[_PACKAGE]):
        raise FailedPreconditionError(
            f"{_ADDONS} has already been imported; call install_as_addons before that"
        )
    for name, module in list(sys.modules.items()):
        if name == _PACKAGE or name.startswith(f"{_PACKAGE}."):
            sys.modules[_ADDONS + name.removeprefix(_PACKAGE)] = module
