"""The reference's last section: names of the aclnn API that are not provided, by the reason."""

from __future__ import annotations

from collections.abc import Collection

# Grouped products, expert routing and fused collectives.
_EXPERTS = {
    "No public reference gives their results.": "MoeGatingTopKV2 MoeReRouting",
    "Clients call it only with 8-bit floats, and no public reference gives its result.": (
        "QuantGroupedMatmulInplaceAdd"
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
