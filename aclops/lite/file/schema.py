"""The layout of a .ms file, as of MindSpore Lite 2.7, with the later `beta` of an Activation."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy as np

IDENTIFIER = b"MSL2"
UNKNOWN = "unknown field"  # the key for a slot that a table uses, and that this layout lacks

# A node stores its operator as a position in this list.
_OPERATORS = """
    NONE Abs Activation ActivationGrad Adam AddFusion AdderFusion AddGrad AddN All ApplyMomentum
    ArgMaxFusion ArgMinFusion Assert Assign AssignAdd AudioSpectrogram AvgPoolFusion AvgPoolGrad
    BatchNorm BatchNormGrad BatchToSpace BatchToSpaceND BiasAdd BinaryCrossEntropy
    BinaryCrossEntropyGrad BiasAddGrad BroadcastTo Cast Ceil Clip Concat Attention
    Conv2DBackpropFilterFusion Conv2DBackpropInputFusion Conv2DFusion Conv2dTransposeFusion Cos
    ConstantOfShape Crop CustomExtractFeatures CustomNormalize CustomPredict DeConv2DGradFilter
    Depend DepthToSpace DetectionPostProcess DivFusion DivGrad Dropout DropoutGrad Elu Eltwise Equal
    EmbeddingLookupFusion ExpFusion ExpandDims FakeQuantWithMinMaxVars
    FakeQuantWithMinMaxVarsPerChannel FftReal FftImag Flatten FlattenGrad Floor FloorDiv FloorMod
    Fill FullConnection FusedBatchNorm Gather GatherNd Greater GreaterEqual HashtableLookup
    InstanceNorm LayerNormFusion LeakyRelu Less LessEqual Log LogGrad LogicalAnd LogicalNot
    LogicalOr LpNormalization LRN LshProjection LSTM L2NormalizeFusion MatMulFusion Maximum
    MaximumGrad MaxPoolFusion MaxPoolGrad SwitchLayer Mfcc Minimum MinimumGrad Mod MulFusion MulGrad
    Neg NegGrad NotEqual NonMaxSuppression OneHot OnesLike PadFusion PartialFusion PowerGrad
    PowFusion PriorBox PReLUFusion QuantDTypeCast Rank Range Reciprocal RealDiv ReduceFusion Reshape
    Resize ReverseSequence ReverseV2 Rfft ROIPooling Round Rsqrt ScaleFusion ScatterNd SGD Shape
    SigmoidCrossEntropyWithLogits SigmoidCrossEntropyWithLogitsGrad Sin SkipGram SliceFusion
    SmoothL1Loss SmoothL1LossGrad Softmax SoftmaxCrossEntropyWithLogits SpaceToBatch SpaceToBatchND
    SpaceToDepth SparseSoftmaxCrossEntropyWithLogits SparseToDense Split Sqrt Squeeze Square
    SquaredDifference Stack StridedSlice SubFusion SubGrad Switch TensorListFromTensor
    TensorListGetItem TensorListReserve TensorListSetItem TensorListStack TileFusion TopKFusion
    Transpose Unique UnsortedSegmentSum Unsqueeze Unstack LSTMGrad Where ZerosLike Select
    ScatterNdUpdate GRU NonZero InvertPermutation Size RandomStandardNormal CropAndResize Erf
    StridedSliceGrad IsFinite LinSpace UniformReal AbsGrad RsqrtGrad SqrtGrad LayerNormGrad
    ResizeGrad Splice LogSoftmax Call Custom CumSum SplitWithOverlap GenOP RaggedRange GLU
    TensorArray TensorArrayRead TensorArrayWrite Affine AllGather ReduceScatter DynamicQuant
    LSTMGradData LSTMGradWeight RandomNormal NLLLoss NLLLossGrad FormatTranspose GatherD
    GroupNormFusion Log1p TensorScatterAdd SparseFillEmptyRows SparseReshape SparseSegmentSum
    ScatterElements Triu Tril AdamWeightDecay FillV2
"""
OPERATORS = _OPERATORS.split()

# Each table, and its fields in the order of their slots: name:type=default. A scalar has NumPy's
# type code, and * marks a vector. Operators are listed if they have attributes.
_TABLES = """
MetaGraph name:text version:text fmkType:i4 inputIndex:*u4 outputIndex:*u4 mempoolSize:u4
    nodes:*CNode allTensors:*Tensor subGraph:*SubGraph obfuscate:? obfMetaData:*u1
SubGraph name:text inputIndices:*u4 outputIndices:*u4 nodeIndices:*u4 tensorIndices:*u4
CNode name:text nodeType:i4 primitive:Primitive inputIndex:*u4 outputIndex:*u4 quantType:i4
    deviceType:i4=-1
Primitive value_type:u1 value:union
Tensor nodeType:i4 dataType:i4 dims:*i4 format:i4 refCount:i4 offset:i4 data:*u1
    quantParams:*QuantParam quantClusters:*f4 name:text enableHuffmanCode:?
    weightQuantCompressType:i4 externalData:*ExternalData
QuantParam scale:f8=1.0 zeroPoint:i4 min:f8 max:f8 narrowRange:?=1 numBits:i4=8 inited:?
    varCorr:f4=1.0 meanCorr:f4 dstDtype:i4=32 roundType:i4=1 multiplier:i4=1
ExternalData checkSum:text location:text offset:i8 length:i8=-1
Vec data:*i8
Vec2D data:*Vec
Attribute name:text data:*u1
Activation activation_type:i1 alpha:f4 min_val:f4 max_val:f4 approximate:? beta:f4
ActivationGrad activation_type:i1 alpha:f4
Adam use_locking:? use_nesterov:?
AdamWeightDecay use_locking:?
AdderFusion format:i4 kernel_size:*i8 stride:*i8 dilation:*i8 pad_mode:i1 pad_list:*i8 group:i8
    in_channel:i8 out_channel:i8 activation_type:i1
AddFusion activation_type:i1
Affine context:*i8 output_dim:i8 activation_type:i1 transpose_a:? transpose_b:?
All keep_dims:i8
AllGather group:text rank_size:i4
ApplyMomentum use_nesterov:? use_locking:? gradient_scale:f4
ArgMaxFusion axis:i8 top_k:i8=1 keep_dims:? out_max_value:?
ArgMinFusion axis:i8 top_k:i8 keep_dims:? out_max_value:?
Assert summarize:i8
Attention head_num:i8 head_size:i8 cross:? scale:f4
AudioSpectrogram window_size:i8 stride:i8 mag_square:?
AvgPoolFusion kernel_size:*i8 strides:*i8 pad:*i8 pad_mode:i1 round_mode:i1 format:i4 global:?
    activation_type:i1
AvgPoolGrad kernel_size:*i8 strides:*i8 pad_mode:i1 format:i4
BatchNorm epsilon:f4 format:i4 is_training:?
BatchNormGrad epsilon:f4 is_training:?
BatchToSpace block_size:*i8 crops:Vec2D
BatchToSpaceND block_shape:*i8 crops:Vec2D
BiasAdd format:i4
BinaryCrossEntropy reduction:i1
BinaryCrossEntropyGrad reduction:i1=1
BroadcastTo shape:*i8
Call is_tail_call:?=1
Clip max:f4 min:f4
Concat axis:i8
ConstantOfShape data_type:i8 value:*f4
Conv2DBackpropFilterFusion format:i4 kernel_size:*i8 stride:*i8 dilation:*i8 pad_mode:i1
    pad_list:*i8 mode:i8 group:i8 in_channel:i8 out_channel:i8 activation_type:i1
Conv2DBackpropInputFusion format:i4 kernel_size:*i8 stride:*i8 dilation:*i8 pad_mode:i1 pad:*i8
    pad_list:*i8 mode:i8 group:i8 in_channel:i8 out_channel:i8 activation_type:i1
Conv2DFusion format:i4 kernel_size:*i8 stride:*i8 dilation:*i8 pad_mode:i1 pad_list:*i8 mode:i8
    group:i8 in_channel:i8 out_channel:i8 activation_type:i1
Conv2dTransposeFusion format:i4 kernel_size:*i8 stride:*i8 dilation:*i8 pad_mode:i1 pad:*i8
    pad_list:*i8 mode:i8 group:i8 in_channel:i8 out_channel:i8 activation_type:i1
    output_paddings:*i8
Crop axis:i8 offsets:*i8
CropAndResize method:i1 extrapolation_value:f4
CumSum exclusive:? reverse:?
Custom type:text attr:*Attribute
CustomPredict output_num:i8 weight_threshold:f4
DeConv2DGradFilter in_channel:i8 out_channel:i8 kernel_size:*i8 pad_mode:i1 pad_list:*i8 stride:*i8
    dilation:*i8 group:i8 format:i4 activation_type:i1
DepthToSpace block_size:i8 format:i4 mode:text
DetectionPostProcess format:i4 input_size:i8 scale:*f4 nms_iou_threshold:f4 nms_score_threshold:f4
    max_detections:i8 detections_per_class:i8 max_classes_per_detection:i8 num_classes:i8
    use_regular_nms:? out_quantized:?
DivFusion activation_type:i1
Dropout keep_prob:f4=0.5
DropoutGrad keep_prob:f4
DynamicQuant symmetric:? dst_type:i8=32 activation_channel:? prefer_axis:i8 transpose:?
    prefer_axes:*i4
Eltwise mode:i1
Elu alpha:f4
EmbeddingLookupFusion max_norm:f4
ExpFusion base:f4=-1 scale:f4=1 shift:f4
FakeQuantWithMinMaxVars num_bits:i8 narrow_range:?
FakeQuantWithMinMaxVarsPerChannel num_bits:i8 narrow_range:?
Flatten axis:i8=1
FormatTranspose src_format:i4=1 dst_format:i4=1
FullConnection has_bias:? use_axis:? axis:i8 activation_type:i1
FusedBatchNorm epsilon:f4=0.0001 momentum:f4=0.9 mode:i8
GenOP activation_type:i1 alpha:f4 min_val:f4 max_val:f4 is_training:? format:i4 kernel_size:*i8
    stride:*i8 dilation:*i8 pad_mode:i1 pad_list:*i8 mode:i8 group:i8 in_channel:i8 out_channel:i8
    eltwise_mode:i1 has_bias:? use_axis:? axis:i8 epsilon:f4=0.0001 momentum:f4=0.9 transpose_a:?
    transpose_b:? pad:*i8 round_mode:i1 global:? channel_shared:? axes:*i8 keep_dims:?
    reduce_mode:i1 reduce_to_end:? coeff:f4
GLU axis:i8=-1
GroupNormFusion num_groups:i8 epsilon:f4=1e-05 affine:?=1
GRU bidirectional:?
InstanceNorm epsilon:f4
L2NormalizeFusion axis:*i8 epsilon:f4 activation_type:i1
LayerNormFusion begin_norm_axis:i8 epsilon:f4=1e-05 elementwise_affine:? begin_params_axis:i8
LayerNormGrad begin_norm_axis:i8 begin_params_axis:i8
LeakyRelu negative_slope:f4
LogSoftmax axis:i8
LpNormalization axis:i8 p:i8
LRN depth_radius:i8 bias:f4 alpha:f4 beta:f4 norm_region:text
LshProjection type:i1
LSTM bidirectional:? has_bias:? input_size:i8 hidden_size:i8 num_layers:i8 num_directions:i8
    dropout:f4 zoneout_cell:f4 zoneout_hidden:f4 proj_size:i8
LSTMGrad bidirectional:? has_bias:? input_size:i8 hidden_size:i8 num_layers:i8 num_directions:i8
    dropout:f4 zoneout_cell:f4 zoneout_hidden:f4
LSTMGradData bidirectional:? has_bias:? input_size:i8 hidden_size:i8 num_layers:i8 num_directions:i8
    dropout:f4 zoneout_cell:f4 zoneout_hidden:f4
LSTMGradWeight bidirectional:? has_bias:? input_size:i8 hidden_size:i8 num_layers:i8
    num_directions:i8 dropout:f4 zoneout_cell:f4 zoneout_hidden:f4
MatMulFusion transpose_a:? transpose_b:? activation_type:i1
MaximumGrad grad_x:? grad_y:?
MaxPoolFusion kernel_size:*i8 strides:*i8 pad:*i8 pad_mode:i1 round_mode:i1 format:i4 global:?
    activation_type:i1
MaxPoolGrad kernel_size:*i8 strides:*i8 pad_mode:i1 format:i4
Mfcc freq_upper_limit:f4 freq_lower_limit:f4 filter_bank_channel_num:i8 dct_coeff_num:i8
MinimumGrad grad_x:? grad_y:?
MulFusion activation_type:i1
NLLLoss reduction:i1
NLLLossGrad reduction:i1
NonMaxSuppression center_point_box:i8
OneHot axis:i8
PadFusion paddings:Vec2D padding_mode:i1 constant_value:f4
PartialFusion sub_graph_index:i8
PowerGrad power:f4 scale:f4 shift:f4
PowFusion scale:f4=1 shift:f4
PReLUFusion channel_shared:?
PriorBox min_sizes:*i8 max_sizes:*i8 aspect_ratios:*f4 variances:*f4 image_size_w:i8 image_size_h:i8
    step_w:f4 step_h:f4 clip:? flip:? offset:f4
QuantDTypeCast src_t:i8 dst_t:i8 axis:i8
RandomNormal seed:f4 mean:f4 scale:f4
RandomStandardNormal seed:i8 seed2:i8
Range d_type:i8 start:i8 limit:i8 delta:i8=1
ReduceFusion keep_dims:? mode:i1 reduce_to_end:? coeff:f4
ReduceScatter group:text mode:i1 rank_size:i4
Resize format:i4 method:i1 new_height:i8 new_width:i8 preserve_aspect_ratio:?
    coordinate_transform_mode:i1 cubic_coeff:f4 exclude_outside:i8 extrapolation_value:f4
    nearest_mode:i1
ResizeGrad method:i1 align_corners:?
ReverseSequence seq_dim:i8 batch_dim:i8
ReverseV2 axis:*i8
Rfft fft_length:i8
ROIPooling pooled_h:i8 pooled_w:i8 scale:f4
ScaleFusion axis:i8 activation_type:i1
ScatterElements axis:i8
SGD nesterov:? dampening:f4 weight_decay:f4
SkipGram include_all_grams:? max_skip_size:i8 ngram_size:i8
SliceFusion axes:*i8
SmoothL1Loss beta:f4
SmoothL1LossGrad beta:f4
Softmax axis:*i8
SpaceToBatch block_size:*i8 paddings:Vec2D
SpaceToBatchND block_shape:*i8 paddings:Vec2D
SpaceToDepth block_size:i8 format:i4
SparseSoftmaxCrossEntropyWithLogits is_grad:?
Splice context:*i8 forward_indexes:*i8 output_dim:i8
Split output_num:i8 size_splits:*i8 axis:i8
SplitWithOverlap split_dim:i8 number_split:i8 ratio:*i8 extend_top:*i8 extend_bottom:*i8
Squeeze axis:*i8
Stack axis:i8
StridedSlice begin_mask:i8 end_mask:i8 ellipsis_mask:i8 new_axis_mask:i8 shrink_axis_mask:i8
StridedSliceGrad begin_mask:i8 end_mask:i8 ellipsis_mask:i8 new_axis_mask:i8 shrink_axis_mask:i8
SubFusion activation_type:i1
TensorArray dynamic_size:? identical_element_shapes:? element_shape:*i4 data_type:i4
TensorListFromTensor element_dtype:i8 shape_type:i8
TensorListGetItem element_dtype:i8
TensorListReserve element_dtype:i8 shape_type:i8
TensorListSetItem element_dtype:i8
TensorListStack num_elements:i8 element_dtype:i8
TileFusion dims:*i8
TopKFusion sorted:?=1 axis:i8 largest:i8
UniformReal seed:i8 seed2:i8
Unsqueeze axis:*i8
Unstack axis:i8
"""


class Field(NamedTuple):
    name: str
    kind: str  # of a vector's entries: "text", "union", a table, or a scalar's code
    is_vector: bool
    scalar: np.dtype[Any] | None
    default: Any


def _field(text: str) -> Field:
    name, kind, *given = re.split("[:=]", text)
    is_vector, kind = kind.startswith("*"), kind.lstrip("*")
    scalar = np.dtype(f"<{kind}") if len(kind) <= 2 else None
    if is_vector or scalar is None:
        return Field(name, kind, is_vector, scalar, () if is_vector else None)
    default = np.array(float(given[0]) if given else 0).astype(scalar).item()
    return Field(name, kind, False, scalar, default)


TABLES = {name: list[Field]() for name in OPERATORS} | {
    name: [_field(field) for field in fields]
    for name, *fields in map(str.split, re.split(r"\n(?! )", _TABLES.strip()))
}
# A tensor has one of these for each channel, so they are read and written as arrays of records.
QUANT_PARAM = np.dtype([(f.name, f.scalar) for f in TABLES["QuantParam"]], align=True)


def defaults(table: str) -> dict[str, Any]:
    return {field.name: field.default for field in TABLES[table]}


_DEFAULT_PARAM = np.array([tuple(defaults("QuantParam").values())], QUANT_PARAM)


def quant_params(count: int) -> Any:
    return _DEFAULT_PARAM.repeat(count)
