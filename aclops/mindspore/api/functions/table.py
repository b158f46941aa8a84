"""The functions that only call a primitive, from one table."""

from __future__ import annotations

import ast
import re
from typing import Any

from aclops.mindspore.api import primitives
from aclops.mindspore.api.dtype import int32

# These are the primitive's name in snake case, and take its inputs.
_PLAIN = """Abs Acosh Add Addcdiv Addcmul Asin Asinh Assign AssignAdd AssignSub Atan Atan2 Atanh
BiasAdd BitwiseAnd BitwiseOr BitwiseXor Cast Ceil CheckBprop Conj Cos Cosh Depend Div Equal Erf
Erfc Erfinv Exp ExpandDims Expm1 Eye Fill Flatten Floor FloorDiv FloorMod Gather GatherD
GatherNd Ger Greater GreaterEqual Identity Imag Inv Invert Lerp Less LessEqual Log Log1p
LogicalAnd LogicalNot LogicalOr MaskedFill MaskedSelect Maximum Minimum Mish Mul Neg NotEqual
OnesLike Partial PopulationCount Pow Range Rank Real Reciprocal ReduceMax ReduceMean ReduceMin
ReduceProd ReduceSum Reshape Round Rsqrt SameTypeShape ScalarCast ScalarToArray ScalarToTensor
ScatterAdd ScatterDiv ScatterMax ScatterMin ScatterMul ScatterNd ScatterNdUpdate ScatterSub
ScatterUpdate Shape Sigmoid Sign Sin Sinh Size Slice Softplus Softsign Sqrt Square StridedSlice
Sub Tan Tanh TensorScatterAdd TensorScatterDiv TensorScatterMax TensorScatterMin
TensorScatterMul TensorScatterSub TensorScatterUpdate Tile Transpose Trunc TruncateDiv
TruncateMod TupleToArray Unique UniqueWithPad UnsortedSegmentMax UnsortedSegmentMin
UnsortedSegmentProd UnsortedSegmentSum Xdivy Xlogy ZerosLike"""
_RENAMED = """absolute=Abs accumulate_n=AccumulateNV2 acos=ACos addn=AddN bessel_i0e=BesselI0e
bessel_i1e=BesselI1e bmm=BatchMatMul cumprod=CumProd cumsum=CumSum dtype=DType dyn_shape=TensorShape
fast_gelu=FastGeLU gather_elements=GatherD ge=GreaterEqual gt=Greater hardsigmoid=HSigmoid
hardswish=HSwish isfinite=IsFinite isinf=IsInf isinstance_=IsInstance isnan=IsNan
issubclass_=IsSubClass le=LessEqual linspace=LinSpace ne=NotEqual neg_tensor=Neg outer=Ger
prelu=PReLU print_=Print relu=ReLU relu6=ReLU6 remainder=FloorMod selu=SeLU tensor_add=Add
tensor_div=RealDiv tensor_exp=Exp tensor_floordiv=FloorDiv tensor_ge=GreaterEqual tensor_gt=Greater
tensor_le=LessEqual tensor_lt=Less tensor_mod=FloorMod tensor_mul=Mul tensor_pow=Pow
tensor_slice=Slice tensor_sub=Sub"""
# A function's signature, then its primitive's attributes. The other parameters are the inputs.
_WITH_ATTRIBUTES = """
adaptive_avg_pool2d(input_x, output_size): AdaptiveAvgPool2D output_size
all(x, axis=(), keep_dims=False): ReduceAll keep_dims
amax(x, axis=(), keep_dims=False): ReduceMax keep_dims
amin(x, axis=(), keep_dims=False): ReduceMin keep_dims
any(x, axis=(), keep_dims=False): ReduceAny keep_dims
approximate_equal(x, y, tolerance=1e-5): ApproximateEqual tolerance
argmax(x, axis=-1, output_type=int32): Argmax axis output_type
argmin(x, axis=-1): Argmin axis
avg_pool2d(x, kernel_size=1, strides=1, pad_mode="valid", data_format="NCHW"): AvgPool kernel_size
  strides pad_mode data_format
batch_to_space_nd(input_x, block_shape, crops): BatchToSpaceND block_shape crops
binary_cross_entropy(logits, labels, weight=None, reduction="mean"): BinaryCrossEntropy reduction
binary_cross_entropy_with_logits(logits, label, weight, pos_weight, reduction="mean"):
  BCEWithLogitsLoss reduction
broadcast_to(x, shape): BroadcastTo shape
cdist(x, y, p=2.0): Cdist p
concat(input_x, axis=0): Concat axis
ctc_greedy_decoder(inputs, sequence_length, merge_repeated=True): CTCGreedyDecoder merge_repeated
hardshrink(x, lambd=0.5): HShrink lambd
index_add(x, indices, y, axis, use_lock=True, check_index_bound=True): IndexAdd axis use_lock
  check_index_bound
inplace_add(x, v, indices): InplaceAdd indices
inplace_sub(x, v, indices): InplaceSub indices
inplace_update(x, v, indices): InplaceUpdate indices
intopk(x1, x2, k): InTopK k
iou(anchor_boxes, gt_boxes, mode="iou"): IOU mode
kl_div(logits, labels, reduction="mean"): KLDivLoss reduction
log_softmax(logits, axis=-1): LogSoftmax axis
lrn(x, depth_radius=5, bias=1.0, alpha=1.0, beta=0.5, norm_region="ACROSS_CHANNELS"): LRN
  depth_radius bias alpha beta norm_region
max(x, axis=0, keep_dims=False): ArgMaxWithValue axis keep_dims
mean(x, axis=(), keep_dims=False): ReduceMean keep_dims
meshgrid(inputs, indexing="xy"): Meshgrid indexing
min(x, axis=0, keep_dims=False): ArgMinWithValue axis keep_dims
mirror_pad(input_x, paddings, mode): MirrorPad mode
norm(input_x, axis, p=2, keep_dims=False, epsilon=1e-12): LpNorm axis p keep_dims epsilon
one_hot(indices, depth, on_value, off_value, axis=-1): OneHot axis
padding(x, pad_dim_size=8): Padding pad_dim_size
prod(x, axis=(), keep_dims=False): ReduceProd keep_dims
resize_nearest_neighbor(input_x, size, align_corners=False): ResizeNearestNeighbor size
  align_corners
reverse_sequence(x, seq_lengths, seq_dim, batch_dim=0): ReverseSequence seq_dim batch_dim
scatter_nd_add(input_x, indices, updates, use_locking=False): ScatterNdAdd use_locking
scatter_nd_sub(input_x, indices, updates, use_locking=False): ScatterNdSub use_locking
select(cond, x, y): Select
smooth_l1_loss(logits, labels, beta=1.0, reduction="none"): SmoothL1Loss beta reduction
soft_shrink(x, lambd=0.5): SoftShrink lambd
softmax(x, axis=-1): Softmax axis
sort(x, axis=-1, descending=False): Sort axis descending
space_to_batch_nd(input_x, block_size, paddings): SpaceToBatchND block_size paddings
split(input_x, axis=0, output_num=1): Split axis output_num
squeeze(input_x, axis=()): Squeeze axis
stack(input_x, axis=0): Stack axis
top_k(input_x, k, sorted=True): TopK sorted
unstack(input_x, axis=0): Unstack axis
"""


def _plain(name: str, title: str) -> Any:
    shared: list[Any] = []

    def function(*inputs: Any, **named: Any) -> Any:
        if not shared:
            shared.append(primitives.primitive(title))
        return shared[0](*inputs, **named)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`{title}()`, as a function."
    return function


def _with_attributes(name: str, parameters: str, title: str, attributes: list[str]) -> Any:
    header = f"def {name}({parameters}):"
    tree: Any = ast.parse(f"{header} ...").body[0]
    inputs = [argument.arg for argument in tree.args.args if argument.arg not in attributes]
    body = f"return _primitive({', '.join([repr(title), *attributes])})({', '.join(inputs)})"
    scope = {"__name__": __name__, "_primitive": primitives.primitive, "int32": int32}
    exec(f"{header} {body}", scope)
    scope[name].__doc__ = f"`{title}({', '.join(attributes)})`, as a function."
    return scope[name]


def _snake_case(title: str) -> str:
    return re.sub(r"(?<=.)([A-Z])", r"_\1", title).lower()


_TITLES = {_snake_case(title): title for title in _PLAIN.split()}
_TITLES |= dict(entry.split("=") for entry in _RENAMED.split())
_ROWS = {
    name: (parameters, title, attributes.split())
    for name, parameters, title, attributes in re.findall(
        r"^(\w+)\((.*)\): (\w+)(.*)", _WITH_ATTRIBUTES.replace("\n ", ""), re.MULTILINE
    )
}
__all__ = [*_TITLES, *_ROWS]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"the table has no function {name}")
    made = _plain(name, _TITLES[name]) if name in _TITLES else _with_attributes(name, *_ROWS[name])
    return globals().setdefault(name, made)
