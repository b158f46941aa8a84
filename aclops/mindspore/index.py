"""The names that each module has. Generated from the classes by tools/generate.py."""

MODULES = {
    "convolutions": """
        Conv2D Conv2DTranspose Conv3D Conv3DTranspose
    """,
    "distances": """
        Cdist LpNorm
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
}
