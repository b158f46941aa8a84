"""The names that each module has. Generated from the classes by tools/generate.py."""

MODULES = {
    "array.blocks": """
        BatchToSpace BatchToSpaceND DepthToSpace SpaceToBatchND SpaceToDepth
    """,
    "array.creation": """
        Range Eps Eye Fill LinSpace OneHot Ones OnesLike Zeros ZerosLike
    """,
    "array.gathers": """
        CumProd CumSum DataFormatDimMap FloatStatus Gather GatherD GatherNd HistogramFixedWidth
        InvertPermutation MaskedFill MaskedSelect PopulationCount ReverseSequence Select Sort
        SparseGatherV2 Unique UniqueWithPad
    """,
    "array.parameters": """
        Assign AssignAdd AssignSub ScatterAdd ScatterDiv ScatterMax ScatterMin ScatterMul
        ScatterNdAdd ScatterNdSub ScatterNdUpdate ScatterNonAliasingAdd ScatterSub ScatterUpdate
    """,
    "array.scatters": """
        IndexAdd InplaceAdd InplaceSub InplaceUpdate ScatterNd TensorScatterAdd TensorScatterDiv
        TensorScatterMax TensorScatterMin TensorScatterMul TensorScatterSub TensorScatterUpdate
        UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd UnsortedSegmentSum
    """,
    "array.shapes": """
        BroadcastTo Concat DType ExpandDims Identity Meshgrid ParallelConcat Rank Reshape ReverseV2
        Shape Size Slice Split Squeeze Stack StridedSlice TensorShape Tile Transpose Unstack
    """,
    "comm.collectives": """
        AllGather AllReduce AlltoAll Broadcast ReduceOp ReduceScatter
    """,
    "comm.neighbours": """
        NeighborExchange NeighborExchangeV2
    """,
    "framework.custom": """
        Custom ms_kernel
    """,
    "framework.defined": """
        constexpr prim_attr_register PrimitiveWithCheck PrimitiveWithInfer get_vm_impl_fn
    """,
    "framework.enforcement": """
        custom_info_register op_info_register
    """,
    "framework.functional": """
        Depend HyperMap Map MultitypeFuncGraph Partial
    """,
    "framework.gradients": """
        GradOperation HookBackward InsertGradientOf
    """,
    "framework.primitive": """
        Primitive
    """,
    "framework.registration": """
        AiCPURegOp CustomRegOp DataType TBERegOp
    """,
    "io.data": """
        GetNext
    """,
    "io.debug": """
        NPUAllocFloatStatus NPUClearFloatStatus NPUGetFloatStatus Print
    """,
    "io.summaries": """
        HistogramSummary ImageSummary ScalarSummary TensorSummary
    """,
    "math.arithmetic": """
        AccumulateNV2 Add AddN Addcdiv Addcmul Atan2 BitwiseAnd BitwiseOr BitwiseXor Div DivNoNan
        FloorDiv FloorMod Lerp LogicalAnd LogicalOr Mod Mul MulNoNan Pow RealDiv SquareSumAll
        SquaredDifference Sub TruncateDiv TruncateMod Xdivy Xlogy
    """,
    "math.casts": """
        Cast ScalarCast ScalarToArray ScalarToTensor TupleToArray
    """,
    "math.comparison": """
        ApproximateEqual CheckBprop Equal EqualCount Greater GreaterEqual InTopK IsFinite IsInf
        IsInstance IsNan IsSubClass Less LessEqual Maximum Minimum NotEqual SameTypeShape TopK
    """,
    "math.distances": """
        Cdist LpNorm
    """,
    "math.products": """
        Einsum BatchMatMul BiasAdd Ger MatMul MatrixInverse
    """,
    "math.reduction": """
        ArgMaxWithValue ArgMinWithValue Argmax Argmin ReduceAll ReduceAny ReduceMax ReduceMean
        ReduceMin ReduceProd ReduceSum
    """,
    "math.sparse": """
        SparseTensorDenseMatmul SparseToDense
    """,
    "math.unary": """
        ACos Abs Acosh Asin Asinh Atan Atanh BesselI0e BesselI1e Ceil Conj Cos Cosh Erf Erfc Erfinv
        Exp Expm1 Floor Imag Inv Invert Log Log1p LogicalNot Neg Real Reciprocal Rint Round Rsqrt
        Sign Sin Sinh Sqrt Square Tan Trunc
    """,
    "nn.activation": """
        Elu FastGeLU GeLU HShrink HSigmoid HSwish LogSoftmax Mish PReLU ReLU ReLU6 SeLU Sigmoid
        SoftShrink Softmax Softplus Softsign Tanh
    """,
    "nn.convolutions": """
        Conv2D Conv2DTranspose Conv3D Conv3DTranspose
    """,
    "nn.detection": """
        BoundingBoxDecode BoundingBoxEncode CheckValid CropAndResize ExtractVolumePatches IOU
        L2Normalize NMSWithMask ROIAlign
    """,
    "nn.layers": """
        BatchNorm Dropout Dropout2D Dropout3D EmbeddingLookup Flatten LRN LayerNorm MirrorPad Pad
        Padding
    """,
    "nn.losses": """
        BCEWithLogitsLoss BinaryCrossEntropy CTCLoss KLDivLoss L2Loss NLLLoss RNNTLoss
        SigmoidCrossEntropyWithLogits SmoothL1Loss SoftMarginLoss SoftmaxCrossEntropyWithLogits
        SparseSoftmaxCrossEntropyWithLogits
    """,
    "nn.pooling": """
        AdaptiveAvgPool2D AvgPool AvgPool3D MaxPool MaxPool3D MaxPoolWithArgmax ResizeBilinear
        ResizeNearestNeighbor
    """,
    "nn.recurrent": """
        CTCGreedyDecoder DynamicGRUV2 DynamicRNN LSTM
    """,
    "nn.text": """
        EditDistance NoRepeatNGram
    """,
    "optim.dense": """
        Adam AdamWeightDecay ApplyAdaMax ApplyAdadelta ApplyAdagrad ApplyAdagradDA ApplyAdagradV2
        ApplyAddSign ApplyCenteredRMSProp ApplyFtrl ApplyGradientDescent ApplyMomentum
        ApplyPowerSign ApplyProximalAdagrad ApplyProximalGradientDescent ApplyRMSProp LARSUpdate SGD
    """,
    "optim.sparse": """
        SparseApplyAdagrad SparseApplyAdagradV2 SparseApplyFtrl SparseApplyFtrlV2
        SparseApplyProximalAdagrad
    """,
    "random.draws": """
        Gamma Multinomial RandomCategorical RandomChoiceWithMask Randperm StandardLaplace
        StandardNormal UniformInt UniformReal
    """,
    "random.samplers": """
        ComputeAccidentalHits LogUniformCandidateSampler UniformCandidateSampler
    """,
}
