"""The names that each module has. Generated from the classes by tools/generate.py."""

MODULES = {
    "activation": """
        Elu FastGeLU GeLU HShrink HSigmoid HSwish LogSoftmax Mish PReLU ReLU ReLU6 SeLU Sigmoid
        SoftShrink Softmax Softplus Softsign Tanh
    """,
    "arithmetic": """
        AccumulateNV2 Add AddN Addcdiv Addcmul Atan2 BitwiseAnd BitwiseOr BitwiseXor Div DivNoNan
        FloorDiv FloorMod Lerp LogicalAnd LogicalOr Mod Mul MulNoNan Pow RealDiv SquareSumAll
        SquaredDifference Sub TruncateDiv TruncateMod Xdivy Xlogy
    """,
    "blocks": """
        BatchToSpace BatchToSpaceND DepthToSpace SpaceToBatchND SpaceToDepth
    """,
    "casts": """
        Cast ScalarCast ScalarToArray ScalarToTensor TupleToArray
    """,
    "communication": """
        AllGather AllReduce AlltoAll Broadcast ReduceOp ReduceScatter
    """,
    "comparison": """
        ApproximateEqual CheckBprop Equal EqualCount Greater GreaterEqual InTopK IsFinite IsInf
        IsInstance IsNan IsSubClass Less LessEqual Maximum Minimum NotEqual SameTypeShape TopK
    """,
    "convolutions": """
        Conv2D Conv2DTranspose Conv3D Conv3DTranspose
    """,
    "creation": """
        Range Eps Eye Fill LinSpace OneHot Ones OnesLike Zeros ZerosLike
    """,
    "custom": """
        Custom ms_kernel
    """,
    "data": """
        GetNext
    """,
    "debug": """
        NPUAllocFloatStatus NPUClearFloatStatus NPUGetFloatStatus Print
    """,
    "defined": """
        constexpr prim_attr_register PrimitiveWithCheck PrimitiveWithInfer get_vm_impl_fn
    """,
    "detection": """
        BoundingBoxDecode BoundingBoxEncode CheckValid CropAndResize ExtractVolumePatches IOU
        L2Normalize NMSWithMask ROIAlign
    """,
    "distances": """
        Cdist LpNorm
    """,
    "draws": """
        Gamma Multinomial RandomCategorical RandomChoiceWithMask Randperm StandardLaplace
        StandardNormal UniformInt UniformReal
    """,
    "enforcement": """
        custom_info_register op_info_register
    """,
    "functional": """
        Depend HyperMap Map MultitypeFuncGraph Partial
    """,
    "gathers": """
        CumProd CumSum DataFormatDimMap FloatStatus Gather GatherD GatherNd HistogramFixedWidth
        InvertPermutation MaskedFill MaskedSelect PopulationCount ReverseSequence Select Sort
        SparseGatherV2 Unique UniqueWithPad
    """,
    "gradients": """
        GradOperation HookBackward InsertGradientOf
    """,
    "layers": """
        BatchNorm Dropout Dropout2D Dropout3D EmbeddingLookup Flatten LRN LayerNorm MirrorPad Pad
        Padding
    """,
    "losses": """
        BCEWithLogitsLoss BinaryCrossEntropy CTCLoss KLDivLoss L2Loss NLLLoss RNNTLoss
        SigmoidCrossEntropyWithLogits SmoothL1Loss SoftMarginLoss SoftmaxCrossEntropyWithLogits
        SparseSoftmaxCrossEntropyWithLogits
    """,
    "neighbours": """
        NeighborExchange NeighborExchangeV2
    """,
    "optimizer": """
        Adam AdamWeightDecay ApplyAdaMax ApplyAdadelta ApplyAdagrad ApplyAdagradDA ApplyAdagradV2
        ApplyAddSign ApplyCenteredRMSProp ApplyFtrl ApplyGradientDescent ApplyMomentum
        ApplyPowerSign ApplyProximalAdagrad ApplyProximalGradientDescent ApplyRMSProp LARSUpdate SGD
    """,
    "parameters": """
        Assign AssignAdd AssignSub ScatterAdd ScatterDiv ScatterMax ScatterMin ScatterMul
        ScatterNdAdd ScatterNdSub ScatterNdUpdate ScatterNonAliasingAdd ScatterSub ScatterUpdate
    """,
    "pooling": """
        AdaptiveAvgPool2D AvgPool AvgPool3D MaxPool MaxPool3D MaxPoolWithArgmax ResizeBilinear
        ResizeNearestNeighbor
    """,
    "primitive": """
        Primitive
    """,
    "products": """
        Einsum BatchMatMul BiasAdd Ger MatMul MatrixInverse
    """,
    "recurrent": """
        CTCGreedyDecoder DynamicGRUV2 DynamicRNN LSTM
    """,
    "reduction": """
        ArgMaxWithValue ArgMinWithValue Argmax Argmin ReduceAll ReduceAny ReduceMax ReduceMean
        ReduceMin ReduceProd ReduceSum
    """,
    "registration": """
        AiCPURegOp CustomRegOp DataType TBERegOp
    """,
    "samplers": """
        ComputeAccidentalHits LogUniformCandidateSampler UniformCandidateSampler
    """,
    "scatters": """
        IndexAdd InplaceAdd InplaceSub InplaceUpdate ScatterNd TensorScatterAdd TensorScatterDiv
        TensorScatterMax TensorScatterMin TensorScatterMul TensorScatterSub TensorScatterUpdate
        UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd UnsortedSegmentSum
    """,
    "shapes": """
        BroadcastTo Concat DType ExpandDims Identity Meshgrid ParallelConcat Rank Reshape ReverseV2
        Shape Size Slice Split Squeeze Stack StridedSlice TensorShape Tile Transpose Unstack
    """,
    "sparse": """
        SparseTensorDenseMatmul SparseToDense
    """,
    "sparse_optimizer": """
        SparseApplyAdagrad SparseApplyAdagradV2 SparseApplyFtrl SparseApplyFtrlV2
        SparseApplyProximalAdagrad
    """,
    "summaries": """
        HistogramSummary ImageSummary ScalarSummary TensorSummary
    """,
    "text": """
        EditDistance NoRepeatNGram
    """,
    "unary": """
        ACos Abs Acosh Asin Asinh Atan Atanh BesselI0e BesselI1e Ceil Conj Cos Cosh Erf Erfc Erfinv
        Exp Expm1 Floor Imag Inv Invert Log Log1p LogicalNot Neg Real Reciprocal Rint Round Rsqrt
        Sign Sin Sinh Sqrt Square Tan Trunc
    """,
}
