"""The reference's last section: names of the aclnn API that are not provided, by the reason."""

from __future__ import annotations

from collections.abc import Collection

# Grouped products, expert routing and fused collectives.
_EXPERTS = {
    "No public reference gives their results.": "MoeGatingTopKV2 MoeReRouting",
    "Public tests call them only with 8-bit floats, which these products do not take.": (
        "QuantGroupedMatmulInplaceAdd AlltoAllQuantMatmul AlltoAllQuantMatmulV2 "
        "AlltoAllvQuantGroupedMatMul AlltoAllvQuantGroupedMatMulV2"
    ),
    "No public reference that runs shows the order of their `send_counts`.": (
        "GroupedMatMulAlltoAllv GroupedMatMulAlltoAllvV2 QuantGroupedMatMulAlltoAllv "
        "QuantGroupedMatMulAlltoAllvV2"
    ),
    "They pass commands for an NPU's links between two calls, in a form that is not documented.": (
        "MoeDistributeDispatchSetup MoeDistributeDispatchTeardown MoeDistributeCombineSetup "
        "MoeDistributeCombineTeardown"
    ),
}

# Attention, caches and rotary embeddings.
_ATTENTION = {
    "Attention over selected keys, and the indexers that select them, are not written.": (
        "BlockSparseAttention BlockSparseAttentionGrad DenseLightningIndexerGradKLLoss "
        "DenseLightningIndexerSoftmaxLse KvQuantSparseFlashAttention KvQuantSparseFlashAttentionV2 "
        "LightningIndexer LightningIndexerGrad NsaCompress NsaCompressAttention "
        "NsaCompressAttentionInfer NsaCompressGrad NsaCompressWithCache NsaSelectedAttention "
        "NsaSelectedAttentionGrad NsaSelectedAttentionInfer QuantLightningIndexer "
        "SparseFlashAttention SparseFlashAttentionGrad SparseFlashAttentionV2 "
        "SparseLightningIndexerGradKLLoss SparseLightningIndexerGradKLLossV2"
    ),
    "Attention on 8-bit queries, and over triples of positions, is not written.": (
        "FusedFloydAttention FusedFloydAttentionGrad QuantFlashAttentionScore "
        "QuantFlashAttentionScoreGrad"
    ),
    "They are not written. Their products, norms and cache updates exist as separate operators.": (
        "MlaPrologV2WeightNz MlaPrologV3WeightNz"
    ),
}

# Quantisation, and all else.
_OTHERS = {
    "The intermediates that they take from the forward pass are not documented.": (
        "GRUBackward LstmBackward"
    ),
    "They read or write data whose layout is an NPU's own, and is not documented.": (
        "HansEncode HansDecode MatmulCompressDequant WeightQuantPreprocess ObfuscationSetupV2 "
        "ObfuscationCalculateV2"
    ),
    "Running attention and experts on separate workers, with their schedulers, is not written.": (
        "AttentionToFFN FFNToAttention AttentionWorkerCombine FfnWorkerBatching "
        "InplaceAttentionWorkerScheduler InplaceFfnWorkerScheduler"
    ),
    "They watch for faults of an NPU's hardware, by rules that are not documented.": (
        "SilentCheck SilentCheckV2"
    ),
    "Public tests check only shapes or constant inputs, which does not settle their results.": (
        "DynamicBlockMxQuant DynamicDualLevelMxQuant GroupedDynamicBlockQuant "
        "GroupedDynamicBlockQuantV2 GroupedDynamicMxQuant GroupedDynamicMxQuantV2 QuantMax "
        "GroupedQuantMax SwigluMxQuantWithDualAxis SwigluBackwardMxQuantWithDualAxis"
    ),
    "They take 8-bit or 4-bit floats in FRACTAL_NZ, for which that layout is not documented.": (
        "DualLevelQuantMatmulWeightNz TransposeQuantBatchMatMulWeightNz"
    ),
    "Their C forms are not written. Their `torch_npu` functions are made of other operators.": (
        "CIoU DeformableConv2d DeformableConv2dBackward ROIAlign ROIAlignBackward "
        "FusedLinearOnlineMaxSum FusedCrossEntropyLossWithMaxSum FusedLinearCrossEntropyLossGrad "
        "SyncBatchNormGatherStats"
    ),
    "The recurrent layers of linear attention are not written.": (
        "ChunkGatedDeltaRule RecurrentGatedDeltaRule FusedCausalConv1d InplaceFusedCausalConv1d"
    ),
    "They are not written.": (
        "AddLora AdvanceStep AdvanceStepV2 CoalesceSparse DropoutGenMaskV2Tensor MhcPre MhcPreV2 "
        "MhcPreBackward MhcSinkhorn MhcSinkhornBackward QuantConvolution QuantMatmulDequant "
        "RmsNormGradQuant RotateQuant SwigluGroupQuant SwigluGroupQuantGrad"
    ),
}


def section(provided: Collection[str]) -> list[str]:
    """Its lines. Fails for a name that is provided, or that has two reasons."""
    lines, taken = ["## Not provided\n", "| Operators | Why |", "|---|---|"], set(provided)
    for reason, words in (*_EXPERTS.items(), *_ATTENTION.items(), *_OTHERS.items()):
        names = [f"aclnn{word}" for word in words.split()]
        if wrong := taken.intersection(names):
            raise ValueError(f"tools/left_out.py: {sorted(wrong)} are provided, or listed twice")
        taken.update(names)
        lines += [f"| {', '.join(f'`{name}`' for name in names)} | {reason} |"]
    return [*lines, ""]
