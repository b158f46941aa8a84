"""The names that each module has. Generated from the classes by tools/generate.py."""

MODULES = {
    "convolutions": """
        Conv2D Conv2DTranspose Conv3D Conv3DTranspose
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
    "distances": """
        Cdist LpNorm
    """,
    "enforcement": """
        custom_info_register op_info_register
    """,
    "functional": """
        Depend HyperMap Map MultitypeFuncGraph Partial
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
    "pooling": """
        AdaptiveAvgPool2D AvgPool AvgPool3D MaxPool MaxPool3D MaxPoolWithArgmax ResizeBilinear
        ResizeNearestNeighbor
    """,
    "primitive": """
        Primitive
    """,
    "recurrent": """
        CTCGreedyDecoder DynamicGRUV2 DynamicRNN LSTM
    """,
    "registration": """
        AiCPURegOp CustomRegOp DataType TBERegOp
    """,
    "summaries": """
        HistogramSummary ImageSummary ScalarSummary TensorSummary
    """,
}
