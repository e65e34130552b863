from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

ARG_KIND_DATA: ArgKind
ARG_KIND_PARAMETER: ArgKind
ARG_KIND_UNSPECIFIED: ArgKind
ATTR_TYPE_BOOL: AttrType
ATTR_TYPE_CHOICE: AttrType
ATTR_TYPE_FLOAT: AttrType
ATTR_TYPE_INT: AttrType
ATTR_TYPE_INTS: AttrType
ATTR_TYPE_UNSPECIFIED: AttrType
DESCRIPTOR: _descriptor.FileDescriptor
D_TYPE_BFLOAT16: DType
D_TYPE_BOOL: DType
D_TYPE_COMPLEX128: DType
D_TYPE_COMPLEX64: DType
D_TYPE_FLOAT16: DType
D_TYPE_FLOAT32: DType
D_TYPE_FLOAT64: DType
D_TYPE_INT16: DType
D_TYPE_INT32: DType
D_TYPE_INT64: DType
D_TYPE_INT8: DType
D_TYPE_UINT16: DType
D_TYPE_UINT32: DType
D_TYPE_UINT64: DType
D_TYPE_UINT8: DType
D_TYPE_UNSPECIFIED: DType

class ArgSchema(_message.Message):
    __slots__ = ["default_value", "doc", "integer", "kind", "name", "shape"]
    DEFAULT_VALUE_FIELD_NUMBER: _ClassVar[int]
    DOC_FIELD_NUMBER: _ClassVar[int]
    INTEGER_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    default_value: _containers.RepeatedScalarFieldContainer[float]
    doc: str
    integer: bool
    kind: ArgKind
    name: str
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, name: _Optional[str] = ..., doc: _Optional[str] = ..., kind: _Optional[_Union[ArgKind, str]] = ..., shape: _Optional[_Iterable[int]] = ..., default_value: _Optional[_Iterable[float]] = ..., integer: bool = ...) -> None: ...

class AttrSchema(_message.Message):
    __slots__ = ["choices", "default_value", "doc", "length", "max", "min", "name", "type"]
    CHOICES_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_VALUE_FIELD_NUMBER: _ClassVar[int]
    DOC_FIELD_NUMBER: _ClassVar[int]
    LENGTH_FIELD_NUMBER: _ClassVar[int]
    MAX_FIELD_NUMBER: _ClassVar[int]
    MIN_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    choices: _containers.RepeatedScalarFieldContainer[str]
    default_value: AttrValue
    doc: str
    length: int
    max: int
    min: int
    name: str
    type: AttrType
    def __init__(self, name: _Optional[str] = ..., doc: _Optional[str] = ..., type: _Optional[_Union[AttrType, str]] = ..., default_value: _Optional[_Union[AttrValue, _Mapping]] = ..., choices: _Optional[_Iterable[str]] = ..., length: _Optional[int] = ..., min: _Optional[int] = ..., max: _Optional[int] = ...) -> None: ...

class AttrValue(_message.Message):
    __slots__ = ["bool_value", "float_value", "int_value", "ints_value", "string_value"]
    BOOL_VALUE_FIELD_NUMBER: _ClassVar[int]
    FLOAT_VALUE_FIELD_NUMBER: _ClassVar[int]
    INTS_VALUE_FIELD_NUMBER: _ClassVar[int]
    INT_VALUE_FIELD_NUMBER: _ClassVar[int]
    STRING_VALUE_FIELD_NUMBER: _ClassVar[int]
    bool_value: bool
    float_value: float
    int_value: int
    ints_value: IntList
    string_value: str
    def __init__(self, bool_value: bool = ..., int_value: _Optional[int] = ..., float_value: _Optional[float] = ..., string_value: _Optional[str] = ..., ints_value: _Optional[_Union[IntList, _Mapping]] = ...) -> None: ...

class DTypeRule(_message.Message):
    __slots__ = ["dtype", "when"]
    class WhenEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: AttrValue
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[AttrValue, _Mapping]] = ...) -> None: ...
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    WHEN_FIELD_NUMBER: _ClassVar[int]
    dtype: str
    when: _containers.MessageMap[str, AttrValue]
    def __init__(self, dtype: _Optional[str] = ..., when: _Optional[_Mapping[str, AttrValue]] = ...) -> None: ...

class DeviceSummary(_message.Message):
    __slots__ = ["batches", "items", "lanes", "memory_bytes", "model", "name", "region_bytes", "region_limit_bytes", "used_memory_bytes", "uuid"]
    BATCHES_FIELD_NUMBER: _ClassVar[int]
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    LANES_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REGION_BYTES_FIELD_NUMBER: _ClassVar[int]
    REGION_LIMIT_BYTES_FIELD_NUMBER: _ClassVar[int]
    USED_MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    UUID_FIELD_NUMBER: _ClassVar[int]
    batches: int
    items: int
    lanes: int
    memory_bytes: int
    model: str
    name: str
    region_bytes: int
    region_limit_bytes: int
    used_memory_bytes: int
    uuid: bytes
    def __init__(self, name: _Optional[str] = ..., model: _Optional[str] = ..., lanes: _Optional[int] = ..., memory_bytes: _Optional[int] = ..., batches: _Optional[int] = ..., items: _Optional[int] = ..., used_memory_bytes: _Optional[int] = ..., uuid: _Optional[bytes] = ..., region_bytes: _Optional[int] = ..., region_limit_bytes: _Optional[int] = ...) -> None: ...

class DirectRequest(_message.Message):
    __slots__ = ["run", "timeout_seconds"]
    RUN_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    run: RunRequest
    timeout_seconds: float
    def __init__(self, run: _Optional[_Union[RunRequest, _Mapping]] = ..., timeout_seconds: _Optional[float] = ...) -> None: ...

class DirectResponse(_message.Message):
    __slots__ = ["code", "message", "run"]
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    code: int
    message: str
    run: RunResponse
    def __init__(self, run: _Optional[_Union[RunResponse, _Mapping]] = ..., code: _Optional[int] = ..., message: _Optional[str] = ...) -> None: ...

class GetInfoRequest(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class GetInfoResponse(_message.Message):
    __slots__ = ["connections", "devices", "errors", "host_stage_nanoseconds", "idle_nanoseconds", "inline_bytes", "queue_bytes", "queue_limit_bytes", "queue_nanoseconds", "requests", "run_nanoseconds", "shared_bytes", "shared_memory_bytes", "shared_memory_limit_bytes", "version", "warnings"]
    CONNECTIONS_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    HOST_STAGE_NANOSECONDS_FIELD_NUMBER: _ClassVar[int]
    IDLE_NANOSECONDS_FIELD_NUMBER: _ClassVar[int]
    INLINE_BYTES_FIELD_NUMBER: _ClassVar[int]
    QUEUE_BYTES_FIELD_NUMBER: _ClassVar[int]
    QUEUE_LIMIT_BYTES_FIELD_NUMBER: _ClassVar[int]
    QUEUE_NANOSECONDS_FIELD_NUMBER: _ClassVar[int]
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    RUN_NANOSECONDS_FIELD_NUMBER: _ClassVar[int]
    SHARED_BYTES_FIELD_NUMBER: _ClassVar[int]
    SHARED_MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    SHARED_MEMORY_LIMIT_BYTES_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    connections: int
    devices: _containers.RepeatedCompositeFieldContainer[DeviceSummary]
    errors: int
    host_stage_nanoseconds: int
    idle_nanoseconds: int
    inline_bytes: int
    queue_bytes: int
    queue_limit_bytes: int
    queue_nanoseconds: int
    requests: int
    run_nanoseconds: int
    shared_bytes: int
    shared_memory_bytes: int
    shared_memory_limit_bytes: int
    version: str
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, version: _Optional[str] = ..., devices: _Optional[_Iterable[_Union[DeviceSummary, _Mapping]]] = ..., queue_bytes: _Optional[int] = ..., queue_limit_bytes: _Optional[int] = ..., shared_memory_bytes: _Optional[int] = ..., shared_memory_limit_bytes: _Optional[int] = ..., connections: _Optional[int] = ..., requests: _Optional[int] = ..., errors: _Optional[int] = ..., queue_nanoseconds: _Optional[int] = ..., shared_bytes: _Optional[int] = ..., inline_bytes: _Optional[int] = ..., host_stage_nanoseconds: _Optional[int] = ..., run_nanoseconds: _Optional[int] = ..., idle_nanoseconds: _Optional[int] = ..., warnings: _Optional[_Iterable[str]] = ...) -> None: ...

class IntList(_message.Message):
    __slots__ = ["values"]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, values: _Optional[_Iterable[int]] = ...) -> None: ...

class ItemError(_message.Message):
    __slots__ = ["code", "item", "message"]
    CODE_FIELD_NUMBER: _ClassVar[int]
    ITEM_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    code: int
    item: int
    message: str
    def __init__(self, item: _Optional[int] = ..., code: _Optional[int] = ..., message: _Optional[str] = ...) -> None: ...

class ListOpsRequest(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class ListOpsResponse(_message.Message):
    __slots__ = ["ops"]
    OPS_FIELD_NUMBER: _ClassVar[int]
    ops: _containers.RepeatedCompositeFieldContainer[OpSchema]
    def __init__(self, ops: _Optional[_Iterable[_Union[OpSchema, _Mapping]]] = ...) -> None: ...

class OpSchema(_message.Message):
    __slots__ = ["args", "attrs", "doc", "dtypes", "input_axes", "moves_pixels", "name", "outputs", "unavailable"]
    ARGS_FIELD_NUMBER: _ClassVar[int]
    ATTRS_FIELD_NUMBER: _ClassVar[int]
    DOC_FIELD_NUMBER: _ClassVar[int]
    DTYPES_FIELD_NUMBER: _ClassVar[int]
    INPUT_AXES_FIELD_NUMBER: _ClassVar[int]
    MOVES_PIXELS_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    UNAVAILABLE_FIELD_NUMBER: _ClassVar[int]
    args: _containers.RepeatedCompositeFieldContainer[ArgSchema]
    attrs: _containers.RepeatedCompositeFieldContainer[AttrSchema]
    doc: str
    dtypes: _containers.RepeatedScalarFieldContainer[DType]
    input_axes: _containers.RepeatedScalarFieldContainer[str]
    moves_pixels: bool
    name: str
    outputs: _containers.RepeatedCompositeFieldContainer[OutputSchema]
    unavailable: str
    def __init__(self, name: _Optional[str] = ..., doc: _Optional[str] = ..., input_axes: _Optional[_Iterable[str]] = ..., dtypes: _Optional[_Iterable[_Union[DType, str]]] = ..., attrs: _Optional[_Iterable[_Union[AttrSchema, _Mapping]]] = ..., args: _Optional[_Iterable[_Union[ArgSchema, _Mapping]]] = ..., outputs: _Optional[_Iterable[_Union[OutputSchema, _Mapping]]] = ..., unavailable: _Optional[str] = ..., moves_pixels: bool = ...) -> None: ...

class OutputRef(_message.Message):
    __slots__ = ["name", "step"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    name: str
    step: int
    def __init__(self, step: _Optional[int] = ..., name: _Optional[str] = ...) -> None: ...

class OutputSchema(_message.Message):
    __slots__ = ["axes", "continues_from", "doc", "dtype", "name", "shape"]
    AXES_FIELD_NUMBER: _ClassVar[int]
    CONTINUES_FROM_FIELD_NUMBER: _ClassVar[int]
    DOC_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    axes: _containers.RepeatedScalarFieldContainer[str]
    continues_from: str
    doc: str
    dtype: _containers.RepeatedCompositeFieldContainer[DTypeRule]
    name: str
    shape: str
    def __init__(self, name: _Optional[str] = ..., doc: _Optional[str] = ..., continues_from: _Optional[str] = ..., dtype: _Optional[_Iterable[_Union[DTypeRule, _Mapping]]] = ..., shape: _Optional[str] = ..., axes: _Optional[_Iterable[str]] = ...) -> None: ...

class PingRequest(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class PingResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class RegionRequest(_message.Message):
    __slots__ = ["client", "device_uuid", "direct", "preferred_size", "size"]
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    DEVICE_UUID_FIELD_NUMBER: _ClassVar[int]
    DIRECT_FIELD_NUMBER: _ClassVar[int]
    PREFERRED_SIZE_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    client: str
    device_uuid: bytes
    direct: bool
    preferred_size: int
    size: int
    def __init__(self, size: _Optional[int] = ..., preferred_size: _Optional[int] = ..., client: _Optional[str] = ..., device_uuid: _Optional[bytes] = ..., direct: bool = ...) -> None: ...

class RegionResponse(_message.Message):
    __slots__ = ["device_uuid", "direct", "full", "refusal", "region", "size"]
    DEVICE_UUID_FIELD_NUMBER: _ClassVar[int]
    DIRECT_FIELD_NUMBER: _ClassVar[int]
    FULL_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    REGION_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    device_uuid: bytes
    direct: bool
    full: bool
    refusal: str
    region: int
    size: int
    def __init__(self, region: _Optional[int] = ..., refusal: _Optional[str] = ..., size: _Optional[int] = ..., device_uuid: _Optional[bytes] = ..., full: bool = ..., direct: bool = ...) -> None: ...

class RunRequest(_message.Message):
    __slots__ = ["first_item", "inline_output_limit", "inputs", "may_be_cut", "output_space", "outputs", "partial_results", "steps"]
    FIRST_ITEM_FIELD_NUMBER: _ClassVar[int]
    INLINE_OUTPUT_LIMIT_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    MAY_BE_CUT_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_SPACE_FIELD_NUMBER: _ClassVar[int]
    PARTIAL_RESULTS_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    first_item: int
    inline_output_limit: int
    inputs: _containers.RepeatedCompositeFieldContainer[Tensor]
    may_be_cut: bool
    output_space: Slice
    outputs: _containers.RepeatedCompositeFieldContainer[OutputRef]
    partial_results: bool
    steps: _containers.RepeatedCompositeFieldContainer[Step]
    def __init__(self, inputs: _Optional[_Iterable[_Union[Tensor, _Mapping]]] = ..., steps: _Optional[_Iterable[_Union[Step, _Mapping]]] = ..., outputs: _Optional[_Iterable[_Union[OutputRef, _Mapping]]] = ..., output_space: _Optional[_Union[Slice, _Mapping]] = ..., partial_results: bool = ..., first_item: _Optional[int] = ..., inline_output_limit: _Optional[int] = ..., may_be_cut: bool = ...) -> None: ...

class RunResponse(_message.Message):
    __slots__ = ["batch_size", "errors", "fitting_items", "last_labels", "output_space_needed", "outputs", "queue_nanoseconds", "run_nanoseconds", "warnings"]
    BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    FITTING_ITEMS_FIELD_NUMBER: _ClassVar[int]
    LAST_LABELS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_SPACE_NEEDED_FIELD_NUMBER: _ClassVar[int]
    QUEUE_NANOSECONDS_FIELD_NUMBER: _ClassVar[int]
    RUN_NANOSECONDS_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    batch_size: int
    errors: _containers.RepeatedCompositeFieldContainer[ItemError]
    fitting_items: int
    last_labels: _containers.RepeatedScalarFieldContainer[int]
    output_space_needed: int
    outputs: _containers.RepeatedCompositeFieldContainer[TensorList]
    queue_nanoseconds: int
    run_nanoseconds: int
    warnings: _containers.RepeatedCompositeFieldContainer[ItemError]
    def __init__(self, outputs: _Optional[_Iterable[_Union[TensorList, _Mapping]]] = ..., errors: _Optional[_Iterable[_Union[ItemError, _Mapping]]] = ..., output_space_needed: _Optional[int] = ..., queue_nanoseconds: _Optional[int] = ..., run_nanoseconds: _Optional[int] = ..., batch_size: _Optional[int] = ..., last_labels: _Optional[_Iterable[int]] = ..., fitting_items: _Optional[int] = ..., warnings: _Optional[_Iterable[_Union[ItemError, _Mapping]]] = ...) -> None: ...

class Slice(_message.Message):
    __slots__ = ["offset", "region", "size"]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    REGION_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    offset: int
    region: int
    size: int
    def __init__(self, region: _Optional[int] = ..., offset: _Optional[int] = ..., size: _Optional[int] = ...) -> None: ...

class Step(_message.Message):
    __slots__ = ["args", "attrs", "op"]
    class ArgsEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: TensorList
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[TensorList, _Mapping]] = ...) -> None: ...
    class AttrsEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: AttrValue
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[AttrValue, _Mapping]] = ...) -> None: ...
    ARGS_FIELD_NUMBER: _ClassVar[int]
    ATTRS_FIELD_NUMBER: _ClassVar[int]
    OP_FIELD_NUMBER: _ClassVar[int]
    args: _containers.MessageMap[str, TensorList]
    attrs: _containers.MessageMap[str, AttrValue]
    op: str
    def __init__(self, op: _Optional[str] = ..., attrs: _Optional[_Mapping[str, AttrValue]] = ..., args: _Optional[_Mapping[str, TensorList]] = ...) -> None: ...

class Tensor(_message.Message):
    __slots__ = ["data", "dtype", "shape", "slice"]
    DATA_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    SLICE_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    dtype: DType
    shape: _containers.RepeatedScalarFieldContainer[int]
    slice: Slice
    def __init__(self, dtype: _Optional[_Union[DType, str]] = ..., shape: _Optional[_Iterable[int]] = ..., data: _Optional[bytes] = ..., slice: _Optional[_Union[Slice, _Mapping]] = ...) -> None: ...

class TensorList(_message.Message):
    __slots__ = ["tensors"]
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    tensors: _containers.RepeatedCompositeFieldContainer[Tensor]
    def __init__(self, tensors: _Optional[_Iterable[_Union[Tensor, _Mapping]]] = ...) -> None: ...

class DType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class AttrType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class ArgKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []
