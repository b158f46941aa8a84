"""The names that each module declares. Generated from the declarations by tools/generate.py."""

MODULES = {
    "activation.gated": """
        ge_glu_v3 aclnnGeGluV3 ge_glu_v3_backward aclnnGeGluV3Backward gelu_mul aclnnGeluMul glu
        aclnnGlu glu_backward aclnnGluBackward swi_glu aclnnSwiGlu swi_glu_grad aclnnSwiGluGrad
    """,
    "activation.piecewise": """
        hardshrink aclnnHardshrink hardshrink_backward aclnnHardshrinkBackward hardsigmoid
        aclnnHardsigmoid aclnnInplaceHardsigmoid hardsigmoid_backward aclnnHardsigmoidBackward
        hardswish aclnnHardswish aclnnInplaceHardswish hardswish_backward aclnnHardswishBackward
        aclnnHardswishBackwardV2 hardtanh aclnnHardtanh aclnnInplaceHardtanh hardtanh_backward
        aclnnHardtanhBackward leaky_relu aclnnLeakyRelu aclnnInplaceLeakyRelu leaky_relu_backward
        aclnnLeakyReluBackward relu aclnnRelu aclnnInplaceRelu softshrink aclnnSoftshrink
        softshrink_backward aclnnSoftshrinkBackward threshold aclnnThreshold aclnnInplaceThreshold
        threshold_backward aclnnThresholdBackward
    """,
    "activation.prelu": """
        prelu aclnnPrelu prelu_backward aclnnPreluBackward
    """,
    "activation.smooth": """
        celu aclnnCelu aclnnInplaceCelu elu aclnnElu aclnnInplaceElu elu_backward aclnnEluBackward
        fast_gelu aclnnFastGelu fast_gelu_backward aclnnFastGeluBackward gelu aclnnGelu
        gelu_backward aclnnGeluBackward aclnnGeluBackwardV2 aclnnGeluV2 log_sigmoid_backward
        aclnnLogSigmoidBackward log_sigmoid_forward aclnnLogSigmoidForward logsigmoid mish aclnnMish
        aclnnInplaceMish mish_backward aclnnMishBackward sigmoid aclnnSigmoid aclnnInplaceSigmoid
        sigmoid_backward aclnnSigmoidBackward silu aclnnSilu silu_backward aclnnSiluBackward
        softplus aclnnSoftplus softplus_backward aclnnSoftplusBackward tanh_backward
        aclnnTanhBackward
    """,
    "activation.softmax": """
        log_softmax aclnnLogSoftmax log_softmax_backward aclnnLogSoftmaxBackward softmax
        aclnnSoftmax softmax_backward aclnnSoftmaxBackward
    """,
    "attention.functional": """
        masked_softmax_with_rel_pos_bias aclnnMaskedSoftmaxWithRelPosBias
        scaled_dot_product_attention scaled_masked_softmax aclnnScaledMaskedSoftmax
        scaled_masked_softmax_backward aclnnScaledMaskedSoftmaxBackward transform_bias_rescale_qkv
        aclnnTransformBiasRescaleQkv
    """,
    "attention.inference": """
        fused_infer_attention_score aclnnFusedInferAttentionScoreV2 aclnnFusedInferAttentionScoreV3
        aclnnFusedInferAttentionScoreV4 aclnnFusedInferAttentionScoreV5 incre_flash_attention
        aclnnIncreFlashAttentionV4 paged_attention prompt_flash_attention
        aclnnPromptFlashAttentionV3 aclnnPromptFlashAttention
    """,
    "attention.rotary": """
        apply_rotary_pos_emb aclnnApplyRotaryPosEmb aclnnApplyRotaryPosEmbV2 interleave_rope
        aclnnInterleaveRope rotary_position_embedding aclnnRotaryPositionEmbedding
        aclnnRotaryPositionEmbeddingV2 rotary_position_embedding_grad
        aclnnRotaryPositionEmbeddingGrad
    """,
    "attention.rotary_table": """
        rope_with_sin_cos_cache aclnnRopeWithSinCosCache aclnnRopeWithSinCosCacheV2
    """,
    "attention.training": """
        flash_attention_score aclnnFlashAttentionScore aclnnFlashAttentionScoreV2
        aclnnFlashAttentionScoreV3 aclnnFlashAttentionScoreV4 aclnnFlashAttentionVarLenScore
        aclnnFlashAttentionVarLenScoreV2 aclnnFlashAttentionVarLenScoreV3
        aclnnFlashAttentionVarLenScoreV4 aclnnFlashAttentionVarLenScoreV5 flash_attention_score_grad
        aclnnFlashAttentionScoreGrad aclnnFlashAttentionScoreGradV2 aclnnFlashAttentionScoreGradV3
        aclnnFlashAttentionScoreGradV4 aclnnFlashAttentionUnpaddingScoreGrad
        aclnnFlashAttentionUnpaddingScoreGradV2 aclnnFlashAttentionUnpaddingScoreGradV3
        aclnnFlashAttentionUnpaddingScoreGradV4 aclnnFlashAttentionUnpaddingScoreGradV5
    """,
    "attention.update": """
        attention_update aclnnAttentionUpdate ring_attention_update aclnnRingAttentionUpdateV2
    """,
    "binary.arithmetic": """
        add aclnnAdd aclnnAdds aclnnAddV3 aclnnInplaceAdd aclnnInplaceAdds add_relu aclnnAddRelu
        aclnnInplaceAddRelu addcdiv aclnnAddcdiv aclnnInplaceAddcdiv addcmul aclnnAddcmul
        aclnnInplaceAddcmul lerp aclnnLerp aclnnLerps aclnnInplaceLerp aclnnInplaceLerps
        masked_scale aclnnMaskedScale mul aclnnMul aclnnMuls aclnnInplaceMul aclnnInplaceMuls rsub
        aclnnRsub aclnnRsubs sub aclnnSub aclnnSubs aclnnInplaceSub aclnnInplaceSubs
    """,
    "binary.bitwise": """
        bitwise_and aclnnBitwiseAndTensor aclnnBitwiseAndScalar aclnnInplaceBitwiseAndTensor
        aclnnInplaceBitwiseAndScalar bitwise_left_shift aclnnLeftShift aclnnLeftShifts bitwise_or
        aclnnBitwiseOrTensor aclnnBitwiseOrScalar bitwise_right_shift aclnnRightShift bitwise_xor
        aclnnBitwiseXorTensor aclnnBitwiseXorScalar aclnnInplaceBitwiseXorTensor
        aclnnInplaceBitwiseXorScalar population_count aclnnPopulationCount
    """,
    "binary.bounds": """
        clamp aclnnClamp aclnnClampTensor clamp_max aclnnClampMax aclnnClampMaxTensor
        aclnnInplaceClampMax aclnnInplaceClampMaxTensor clamp_min aclnnClampMin aclnnClampMinTensor
        aclnnInplaceClampMinTensor maximum aclnnMaximum minimum aclnnMinimum
    """,
    "binary.functions": """
        atan2 aclnnAtan2 aclnnInplaceAtan2 complex aclnnComplex logaddexp aclnnLogAddExp logaddexp2
        aclnnLogAddExp2 polar aclnnPolar pow aclnnPowTensorTensor aclnnPowTensorScalar
        aclnnPowScalarTensor aclnnInplacePowTensorTensor aclnnInplacePowTensorScalar xlogy
        aclnnXLogYTensor aclnnXLogYScalarOther aclnnXLogYScalarSelf aclnnInplaceXLogYScalarOther
    """,
    "binary.quotients": """
        div aclnnDiv aclnnDivs aclnnInplaceDiv aclnnInplaceDivs aclnnDivMod aclnnDivMods
        aclnnInplaceDivMod aclnnInplaceDivMods floor_divide aclnnFloorDivide aclnnFloorDivides
        aclnnInplaceFloorDivide aclnnInplaceFloorDivides fmod aclnnFmodTensor aclnnFmodScalar
        aclnnInplaceFmodTensor aclnnInplaceFmodScalar gcd aclnnGcd remainder
        aclnnRemainderTensorTensor aclnnRemainderTensorScalar aclnnRemainderScalarTensor
        aclnnInplaceRemainderTensorTensor aclnnInplaceRemainderTensorScalar
    """,
    "cache.contiguous": """
        quant_scatter aclnnInplaceQuantScatter aclnnInplaceQuantScatterV2 scatter_list
        aclnnScatterList scatter_update aclnnInplaceScatterUpdate
    """,
    "cache.fused": """
        dequant_rope_quant_kvcache aclnnDequantRopeQuantKvcache kv_rms_norm_rope_cache
        aclnnKvRmsNormRopeCache aclnnKvRmsNormRopeCacheV2 qkv_rms_norm_rope_cache
        aclnnQkvRmsNormRopeCache
    """,
    "cache.paged": """
        gather_pa_kv_cache aclnnGatherPaKvCache scatter_pa_cache aclnnScatterPaCache
        scatter_pa_kv_cache aclnnScatterPaKvCache
    """,
    "collectives.experts": """
        distribute_barrier aclnnDistributeBarrier aclnnDistributeBarrierV2 moe_distribute_combine
        aclnnMoeDistributeCombine aclnnMoeDistributeCombineV2 aclnnMoeDistributeCombineV3
        aclnnMoeDistributeCombineV4 moe_distribute_combine_add_rms_norm
        aclnnMoeDistributeCombineAddRmsNorm aclnnMoeDistributeCombineAddRmsNormV2
        moe_distribute_dispatch aclnnMoeDistributeDispatch aclnnMoeDistributeDispatchV2
        aclnnMoeDistributeDispatchV3 aclnnMoeDistributeDispatchV4
    """,
    "collectives.grouped": """
        all_to_all_grouped_matmul aclnnAlltoAllvGroupedMatMul aclnnAlltoAllvGroupedMatMulV2
    """,
    "collectives.products": """
        all_gather_matmul aclnnAllGatherMatmul aclnnAllGatherMatmulV2 all_to_all_matmul
        aclnnAlltoAllMatmul aclnnAlltoAllMatmulV2 matmul_all_reduce aclnnMatmulAllReduce
        aclnnMatmulAllReduceV2 aclnnMatmulAllReduceV3 matmul_all_to_all aclnnMatmulAlltoAll
        aclnnMatmulAlltoAllV2 matmul_reduce_scatter aclnnMatmulReduceScatter
        aclnnMatmulReduceScatterV2 quant_matmul_all_reduce aclnnQuantMatmulAllReduce
        aclnnQuantMatmulAllReduceV2 aclnnQuantMatmulAllReduceV3 aclnnQuantMatmulAllReduceV4
        aclnnQuantMatmulAllReduceV5 quant_matmul_all_to_all aclnnQuantMatmulAlltoAll
        aclnnQuantMatmulAlltoAllV2 weight_quant_matmul_all_reduce aclnnWeightQuantMatmulAllReduce
        aclnnWeightQuantMatmulAllReduceV2
    """,
    "compare": """
        eq aclnnEqTensor aclnnEqScalar aclnnInplaceEqTensor aclnnInplaceEqScalar equal aclnnEqual ge
        aclnnGeTensor aclnnGeScalar aclnnInplaceGeTensor aclnnInplaceGeScalar gt aclnnGtTensor
        aclnnGtScalar aclnnInplaceGtTensor aclnnInplaceGtScalar isclose aclnnIsClose isfinite
        aclnnIsFinite isin aclnnIsInTensorScalar aclnnIsInScalarTensor isneginf aclnnIsNegInf
        isposinf aclnnIsPosInf le aclnnLeTensor aclnnLeScalar aclnnInplaceLeTensor
        aclnnInplaceLeScalar logical_and aclnnLogicalAnd aclnnInplaceLogicalAnd logical_not
        aclnnLogicalNot aclnnInplaceLogicalNot logical_or aclnnLogicalOr aclnnInplaceLogicalOr
        logical_xor aclnnLogicalXor lt aclnnLtTensor aclnnLtScalar aclnnLessScalar
        aclnnInplaceLtTensor aclnnInplaceLtScalar ne aclnnNeTensor aclnnNeScalar
        aclnnInplaceNeTensor aclnnInplaceNeScalar
    """,
    "conv.asymmetric": """
        asymmetric_convolution aclnnAsymmetricConvolution asymmetric_convolution_backward
        aclnnAsymmetricConvolutionBackward
    """,
    "conv.functional": """
        conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d
    """,
    "conv.general": """
        aclnnConvDepthwise2d convolution aclnnConvolution convolution_backward
        aclnnConvolutionBackward
    """,
    "conv.tbc": """
        conv_tbc aclnnConvTbc conv_tbc_backward aclnnConvTbcBackward
    """,
    "create.fills": """
        eye aclnnEye fill aclnnInplaceFillScalar aclnnInplaceFillTensor fill_diagonal
        aclnnInplaceFillDiagonal ones_like aclnnInplaceOne zeros_like aclnnInplaceZero
    """,
    "create.sequences": """
        arange aclnnArange linspace aclnnLinspace logspace aclnnLogSpace aclnnRange
    """,
    "detection.boxes": """
        batched_nms aclnnBatchedNms box_decode aclnnBoxDecode box_encode aclnnBoxEncode box_iou
        aclnnBoxIou nms_mask aclnnNmsMask padded_iou aclnnIou
    """,
    "detection.regions": """
        crop_and_resize aclnnCropRegions aclnnCropRegionsBackward roi_align aclnnRegionAlign
        roi_align_backward aclnnRegionAlignBackward roi_pool aclnnRegionMaxPool
    """,
    "einsum.contraction": """
        einsum aclnnEinsum
    """,
    "experts.balancing": """
        moe_update_expert aclnnMoeUpdateExpert
    """,
    "experts.fused": """
        grouped_matmul_finalize_routing aclnnGroupedMatmulFinalizeRoutingV2
        aclnnGroupedMatmulFinalizeRoutingV3 aclnnGroupedMatmulFinalizeRoutingWeightNz
        aclnnGroupedMatmulFinalizeRoutingWeightNzV2 grouped_matmul_swiglu_quant
        aclnnGroupedMatmulSwigluQuantV2 aclnnGroupedMatmulSwigluQuantWeightNZ
        aclnnGroupedMatmulSwigluQuantWeightNzV2 quant_grouped_matmul_dequant
        aclnnQuantGroupedMatmulDequant aclnnQuantGroupedMatmulDequantWeightNZ
    """,
    "experts.gating": """
        moe_gating_top_k aclnnMoeGatingTopK moe_gating_top_k_backward aclnnMoeGatingTopKBackward
        moe_gating_top_k_softmax aclnnMoeGatingTopKSoftmax moe_gating_top_k_softmax_v2
        aclnnMoeGatingTopKSoftmaxV2
    """,
    "experts.grouped": """
        grouped_matmul aclnnGroupedMatmulV4 aclnnGroupedMatmulV5 aclnnGroupedMatmul
        grouped_matmul_add aclnnGroupedMatmulAdd aclnnGroupedMatmulAddV2 aclnnGroupedMatmulWeightNz
    """,
    "experts.maps": """
        moe_token_permute_with_routing_map aclnnMoeTokenPermuteWithRoutingMap
        moe_token_permute_with_routing_map_grad aclnnMoeTokenPermuteWithRoutingMapGrad
        moe_token_unpermute_with_routing_map aclnnMoeTokenUnpermuteWithRoutingMap
        moe_token_unpermute_with_routing_map_grad aclnnMoeTokenUnpermuteWithRoutingMapGrad
    """,
    "experts.permutation": """
        moe_token_permute aclnnMoeTokenPermute moe_token_permute_grad aclnnMoeTokenPermuteGrad
        moe_token_unpermute aclnnMoeTokenUnpermute moe_token_unpermute_grad
        aclnnMoeTokenUnpermuteGrad
    """,
    "experts.routing": """
        moe_compute_expert_tokens aclnnMoeComputeExpertTokens moe_finalize_routing
        aclnnMoeFinalizeRouting aclnnMoeFinalizeRoutingV2 aclnnMoeFinalizeRoutingV4 moe_init_routing
        aclnnMoeInitRouting moe_init_routing_quant_v2 aclnnMoeInitRoutingQuantV2 moe_init_routing_v2
        aclnnMoeInitRoutingV2 moe_init_routing_v3 aclnnMoeInitRoutingV3
    """,
    "foreach.binary": """
        foreach_add aclnnForeachAddList aclnnForeachAddListV2 aclnnForeachAddScalar
        aclnnForeachAddScalarV2 aclnnForeachAddScalarList foreach_addcdiv aclnnForeachAddcdivScalar
        aclnnForeachAddcdivScalarV2 aclnnForeachAddcdivScalarList foreach_addcmul
        aclnnForeachAddcmulScalar aclnnForeachAddcmulScalarV2 aclnnForeachAddcmulScalarList
        foreach_div aclnnForeachDivList aclnnForeachDivScalar aclnnForeachDivScalarV2
        aclnnForeachDivScalarList foreach_lerp aclnnForeachLerpList aclnnForeachLerpScalar
        foreach_maximum aclnnForeachMaximumList aclnnForeachMaximumScalar
        aclnnForeachMaximumScalarV2 aclnnForeachMaximumScalarList foreach_minimum
        aclnnForeachMinimumList aclnnForeachMinimumScalar aclnnForeachMinimumScalarV2
        aclnnForeachMinimumScalarList foreach_mul aclnnForeachMulList aclnnForeachMulScalar
        aclnnForeachMulScalarV2 aclnnForeachMulScalarList foreach_pow aclnnForeachPowList
        aclnnForeachPowScalarAndTensor aclnnForeachPowScalar aclnnForeachPowScalarV2
        aclnnForeachPowScalarList foreach_sub aclnnForeachSubList aclnnForeachSubListV2
        aclnnForeachSubScalar aclnnForeachSubScalarV2 aclnnForeachSubScalarList
    """,
    "foreach.unary": """
        foreach_abs aclnnForeachAbs foreach_acos aclnnForeachAcos foreach_asin aclnnForeachAsin
        foreach_atan aclnnForeachAtan foreach_ceil foreach_cos aclnnForeachCos foreach_cosh
        aclnnForeachCosh foreach_erf aclnnForeachErf foreach_erfc aclnnForeachErfc foreach_exp
        aclnnForeachExp foreach_expm1 aclnnForeachExpm1 foreach_floor foreach_frac foreach_log
        aclnnForeachLog foreach_log10 aclnnForeachLog10 foreach_log1p aclnnForeachLog1p foreach_log2
        aclnnForeachLog2 foreach_neg aclnnForeachNeg foreach_norm aclnnForeachNorm
        foreach_reciprocal aclnnForeachReciprocal foreach_round aclnnForeachRoundOffNumber
        aclnnForeachRoundOffNumberV2 foreach_sigmoid aclnnForeachSigmoid foreach_sign
        aclnnForeachSign foreach_sin aclnnForeachSin foreach_sinh aclnnForeachSinh foreach_sqrt
        aclnnForeachSqrt foreach_tan aclnnForeachTan foreach_tanh aclnnForeachTanh foreach_trunc
    """,
    "foreach.updates": """
        foreach_copy aclnnForeachCopy foreach_non_finite_check_and_unscale
        aclnnForeachNonFiniteCheckAndUnscale foreach_zero aclnnForeachZeroInplace
    """,
    "image.conventions": """
        resize_image aclnnResizeImage resize_image_backward aclnnResizeImageBackward
    """,
    "image.grids": """
        affine_grid aclnnAffineGrid grid_sample grid_sampler_2d aclnnGridSampler2D
        grid_sampler_2d_backward aclnnGridSampler2DBackward grid_sampler_3d aclnnGridSampler3D
        grid_sampler_3d_backward aclnnGridSampler3DBackward
    """,
    "image.nearest": """
        upsample_nearest1d aclnnUpsampleNearest1d aclnnUpsampleNearest1dV2
        upsample_nearest1d_backward aclnnUpsampleNearest1dBackward upsample_nearest2d
        aclnnUpsampleNearest2d aclnnUpsampleNearest2dV2 upsample_nearest2d_backward
        aclnnUpsampleNearest2dBackward upsample_nearest3d aclnnUpsampleNearest3d
        upsample_nearest3d_backward aclnnUpsampleNearest3dBackward upsample_nearest_exact1d
        aclnnUpsampleNearestExact1d upsample_nearest_exact1d_backward
        aclnnUpsampleNearestExact1dBackward upsample_nearest_exact2d aclnnUpsampleNearestExact2d
        upsample_nearest_exact2d_backward aclnnUpsampleNearestExact2dBackward
        upsample_nearest_exact3d aclnnUpsampleNearestExact3d upsample_nearest_exact3d_backward
        aclnnUpsampleNearestExact3dBackward
    """,
    "image.resize": """
        interpolate
    """,
    "image.upsample": """
        upsample_bicubic2d aclnnUpsampleBicubic2d upsample_bicubic2d_aa aclnnUpsampleBicubic2dAA
        upsample_bicubic2d_aa_backward aclnnUpsampleBicubic2dAAGrad upsample_bicubic2d_backward
        aclnnUpsampleBicubic2dBackward upsample_bilinear2d aclnnUpsampleBilinear2d
        upsample_bilinear2d_aa aclnnUpsampleBilinear2dAA upsample_bilinear2d_aa_backward
        aclnnUpsampleBilinear2dAABackward upsample_bilinear2d_backward
        aclnnUpsampleBilinear2dBackward aclnnUpsampleBilinear2dBackwardV2 upsample_linear1d
        aclnnUpsampleLinear1d upsample_linear1d_backward aclnnUpsampleLinear1dBackward
        upsample_trilinear3d aclnnUpsampleTrilinear3d upsample_trilinear3d_backward
        aclnnUpsampleTrilinear3dBackward
    """,
    "indexing.advanced": """
        index aclnnIndex index_put aclnnIndexPutImpl
    """,
    "indexing.coordinates": """
        gather_nd aclnnGatherNd reverse_sequence aclnnReverseSequence scatter_nd
        aclnnScatterNdReduce aclnnScatterNdUpdate unsorted_segment_reduce aclnnUnsortedSegmentReduce
    """,
    "indexing.embeddings": """
        embedding_bag aclnnEmbeddingBag embedding_dense_backward aclnnEmbeddingDenseBackward
        embedding_renorm_ aclnnEmbeddingRenorm aclnnOneHot one_hot
    """,
    "indexing.gathers": """
        embedding aclnnEmbedding gather aclnnGather aclnnGatherV2 aclnnGatherV3 index_select
        aclnnIndexSelect take aclnnTake take_along_dim aclnnTakeAlongDim
    """,
    "indexing.masks": """
        masked_fill aclnnInplaceMaskedFillScalar aclnnInplaceMaskedFillTensor masked_scatter
        aclnnInplaceMaskedScatter masked_select aclnnMaskedSelect nonzero aclnnNonzero
        aclnnNonzeroV2 where aclnnSWhere
    """,
    "indexing.scatters": """
        index_add aclnnIndexAdd aclnnIndexAddV2 index_copy aclnnIndexCopy aclnnInplaceIndexCopy
        index_fill aclnnIndexFill aclnnInplaceIndexFill aclnnIndexFillTensor
        aclnnInplaceIndexFillTensor put aclnnInplacePut scatter aclnnScatter aclnnScatterValue
        aclnnInplaceScatter aclnnInplaceScatterValue scatter_add aclnnScatterAdd scatter_reduce
        aclnnScatterReduce aclnnInplaceScatterReduce
    """,
    "indexing.shards": """
        embedding_lookup aclnnEmbeddingLookup
    """,
    "indexing.sparse": """
        sparse_dense_matmul aclnnSparseDenseMatmul
    """,
    "layers.feed_forward": """
        ffn aclnnFFNV2
    """,
    "layers.mixing": """
        masked_causal_conv1d aclnnMaskedCausalConv1d masked_causal_conv1d_backward
        aclnnMaskedCausalConv1dBackward mhc_post aclnnMhcPost mhc_post_backward aclnnMhcPostBackward
    """,
    "layers.products": """
        fused_matmul aclnnFusedMatmul transpose_batch_matmul aclnnTransposeBatchMatMul
        aclnnTransposeBatchMatMulWeightNz transpose_quant_batch_matmul
        aclnnTransposeQuantBatchMatMul
    """,
    "linalg.distances": """
        aclnnCdist cdist cdist_backward aclnnCdistBackward pdist aclnnPdist
    """,
    "linalg.orthogonal": """
        aclnnLinalgQr aclnnSvd qr svd
    """,
    "linalg.solvers": """
        cholesky aclnnLinalgCholesky inverse aclnnInverse slogdet aclnnSlogdet triangular_solve
        aclnnTriangularSolve
    """,
    "linalg.vectors": """
        cross aclnnLinalgCross trace aclnnTrace
    """,
    "loss.cross_entropy": """
        cross_entropy cross_entropy_loss aclnnCrossEntropyLoss cross_entropy_loss_grad
        aclnnCrossEntropyLossGrad softmax_cross_entropy_with_logits
        aclnnSoftmaxCrossEntropyWithLogits
    """,
    "loss.ctc": """
        ctc_loss ctc_loss_backward aclnnCtcLossBackward ctc_loss_forward aclnnCtcLoss
    """,
    "loss.margin": """
        multilabel_margin_loss multilabel_margin_loss_forward aclnnMultilabelMarginLoss
    """,
    "loss.nll": """
        nll_loss nll_loss_backward aclnnNLLLossBackward aclnnNLLLoss2dBackward nll_loss_forward
        aclnnNLLLoss aclnnNLLLoss2d
    """,
    "loss.probabilities": """
        binary_cross_entropy aclnnBinaryCrossEntropy binary_cross_entropy_backward
        aclnnBinaryCrossEntropyBackward binary_cross_entropy_with_logits
        aclnnBinaryCrossEntropyWithLogits binary_cross_entropy_with_logits_backward
        aclnnBinaryCrossEntropyWithLogitsBackward kl_div aclnnKlDiv kl_div_backward
        aclnnKlDivBackward kl_div_target_backward aclnnKlDivTargetBackward soft_margin_loss
        aclnnSoftMarginLoss soft_margin_loss_backward aclnnSoftMarginLossBackward
    """,
    "loss.regression": """
        l1_loss aclnnL1Loss l1_loss_backward aclnnL1LossBackward l2_loss aclnnL2Loss mse_loss
        aclnnMseLoss mse_loss_backward aclnnMseLossBackward smooth_l1_loss aclnnSmoothL1Loss
        smooth_l1_loss_backward aclnnSmoothL1LossBackward
    """,
    "loss.sparse_ctc": """
        ctc_greedy_decode aclnnCtcGreedyDecode sparse_ctc_loss aclnnSparseCtcLoss
    """,
    "loss.transducer": """
        rnnt_loss aclnnRnntLoss
    """,
    "matmul": """
        addbmm aclnnAddbmm addmm aclnnAddmm aclnnInplaceAddmm aclnnAddmmWeightNz addmv aclnnAddmv
        addr aclnnAddr aclnnInplaceAddr baddbmm aclnnBaddbmm aclnnInplaceBaddbmm bmm
        aclnnBatchMatMul aclnnBatchMatMulWeightNz dot aclnnDot int_mm linear matmul aclnnMatmul
        aclnnMatmulWeightNz mm aclnnMm mv aclnnMv aclnnTransMatmulWeight
    """,
    "norm.batch": """
        batch_norm batch_norm_backward aclnnBatchNormBackward native_batch_norm aclnnBatchNorm
    """,
    "norm.deep": """
        deep_norm aclnnDeepNorm deep_norm_grad aclnnDeepNormGrad
    """,
    "norm.group": """
        group_norm group_norm_backward aclnnGroupNormBackward group_norm_silu aclnnGroupNormSilu
        group_norm_swish aclnnGroupNormSwish group_norm_swish_grad aclnnGroupNormSwishGrad
        native_group_norm aclnnGroupNorm
    """,
    "norm.layer": """
        add_layer_norm aclnnAddLayerNorm add_layer_norm_grad aclnnAddLayerNormGrad layer_norm
        layer_norm_backward aclnnLayerNormBackward layer_norm_moments aclnnLayerNormMoments
        native_layer_norm aclnnLayerNorm aclnnFastLayerNorm
    """,
    "norm.local": """
        local_response_norm aclnnLocalResponseNorm
    """,
    "norm.renorm": """
        renorm aclnnRenorm aclnnInplaceRenorm
    """,
    "norm.rms": """
        add_rms_norm aclnnAddRmsNorm gemma_rms_norm aclnnGemmaRmsNorm aclnnInplaceAddRmsNorm
        native_rms_norm aclnnRmsNorm rms_norm rms_norm_grad aclnnRmsNormGrad
    """,
    "norm.synchronised": """
        batch_norm_backward_elemt aclnnBatchNormElemtBackward batch_norm_backward_reduce
        aclnnBatchNormReduceBackward batch_norm_elemt aclnnBatchNormElemt
        batch_norm_gather_stats_with_counts aclnnBatchNormGatherStatsWithCounts batch_norm_reduce
        aclnnBatchNormReduce batch_norm_stats aclnnBatchNormStats
    """,
    "optim.adagrad": """
        apply_adagrad aclnnApplyAdagrad apply_adagrad_da aclnnApplyAdagradDa apply_ftrl
        aclnnApplyFtrl
    """,
    "optim.adam": """
        apply_adam_w aclnnApplyAdamW apply_adam_w_v2 aclnnApplyAdamWV2
    """,
    "optim.descent": """
        apply_add_sign aclnnApplyAddSign apply_gradient_descent aclnnApplyGradientDescent
        apply_momentum aclnnApplyMomentum apply_power_sign aclnnApplyPowerSign apply_sgd
        aclnnApplySgd lars_gradient aclnnLarsGradient
    """,
    "optim.moments": """
        apply_adadelta aclnnApplyAdadelta apply_adam aclnnApplyAdam apply_adamax aclnnApplyAdamax
        apply_rms_prop aclnnApplyRmsProp
    """,
    "optim.scaling": """
        amp_update_scale aclnnAmpUpdateScale
    """,
    "optim.sgd": """
        fused_sgd aclnnFusedSgd
    """,
    "pool.adaptive_maximum": """
        adaptive_max_pool1d adaptive_max_pool2d aclnnAdaptiveMaxPool2d adaptive_max_pool2d_backward
        aclnnAdaptiveMaxPool2dBackward adaptive_max_pool3d aclnnAdaptiveMaxPool3d
        adaptive_max_pool3d_backward aclnnAdaptiveMaxPool3dBackward
    """,
    "pool.asymmetric": """
        asymmetric_avg_pool aclnnAsymmetricAvgPool asymmetric_avg_pool_backward
        aclnnAsymmetricAvgPoolBackward asymmetric_max_pool aclnnAsymmetricMaxPool
        asymmetric_max_pool_backward aclnnAsymmetricMaxPoolBackward
    """,
    "pool.average": """
        adaptive_avg_pool1d adaptive_avg_pool2d aclnnAdaptiveAvgPool2d adaptive_avg_pool2d_backward
        aclnnAdaptiveAvgPool2dBackward adaptive_avg_pool3d aclnnAdaptiveAvgPool3d
        adaptive_avg_pool3d_backward aclnnAdaptiveAvgPool3dBackward avg_pool1d avg_pool2d
        aclnnAvgPool2d avg_pool2d_backward aclnnAvgPool2dBackward avg_pool3d aclnnAvgPool3d
        avg_pool3d_backward aclnnAvgPool3dBackward
    """,
    "pool.masked": """
        max_pool2d_with_mask aclnnMaxPool2dWithMask max_pool2d_with_mask_backward
        aclnnMaxPool2dWithMaskBackward
    """,
    "pool.maximum": """
        aclnnMaxPool max_pool1d max_pool2d max_pool2d_with_indices aclnnMaxPool2dWithIndices
        max_pool2d_with_indices_backward aclnnMaxPool2dWithIndicesBackward max_pool3d
        max_pool3d_with_indices aclnnMaxPool3dWithArgmax max_pool3d_with_indices_backward
        aclnnMaxPool3dWithArgmaxBackward
    """,
    "pool.unpool": """
        max_unpool1d max_unpool2d aclnnMaxUnpool2d max_unpool3d aclnnMaxUnpool3d
    """,
    "quant.affine": """
        fake_quant_per_channel_affine_cachemask aclnnFakeQuantPerChannelAffineCachemask
        fake_quant_per_tensor_affine_cachemask aclnnFakeQuantPerTensorAffineCachemask
        fake_quantize_per_channel_affine fake_quantize_per_tensor_affine quantize aclnnQuantize
    """,
    "quant.blocks": """
        anti_mx_quant aclnnAntiMxQuant dynamic_block_quant aclnnDynamicBlockQuant
        aclnnDynamicBlockQuantV2 dynamic_mx_quant aclnnDynamicMxQuant aclnnDynamicMxQuantV2
        aclnnDynamicMxQuantV3 dynamic_mx_quant_with_dual_axis aclnnDynamicMxQuantWithDualAxis
        aclnnDynamicMxQuantWithDualAxisV2 flat_quant aclnnFlatQuant aclnnFlatQuantV2 swiglu_mx_quant
        aclnnSwigluMxQuant
    """,
    "quant.dynamic": """
        dynamic_quant aclnnDynamicQuant aclnnDynamicQuantV3 aclnnDynamicQuantV4 aclnnDynamicQuantV2
    """,
    "quant.gated": """
        clipped_swiglu aclnnClippedSwiglu dequant_swiglu_quant aclnnDequantSwigluQuant
        aclnnDequantSwigluQuantV2 gelu_quant aclnnGeluQuant swi_glu_quant aclnnSwiGluQuantV2
    """,
    "quant.integer": """
        int_conv2d int_matmul requantize rescale
    """,
    "quant.norms": """
        add_rms_norm_cast aclnnAddRmsNormCast add_rms_norm_dynamic_mx_quant
        aclnnAddRmsNormDynamicMxQuant add_rms_norm_dynamic_quant aclnnAddRmsNormDynamicQuantV2
        add_rms_norm_quant aclnnAddRmsNormQuant aclnnAddRmsNormQuantV2 rms_norm_dynamic_mx_quant
        aclnnRmsNormDynamicMxQuant rms_norm_quant aclnnRmsNormQuant aclnnRmsNormQuantV3
    """,
    "quant.products": """
        fused_quant_matmul aclnnFusedQuantMatmul aclnnFusedQuantMatmulWeightNz quant_matmul
        aclnnQuantMatmulV5 quant_matmul_add_ aclnnQuantBatchMatmulInplaceAdd quant_matmul_reduce_sum
        aclnnQuantMatmulReduceSumWeightNz aclnnQuantMatmulWeightNz
    """,
    "quant.static": """
        ascend_anti_quant aclnnAscendAntiQuant ascend_quant aclnnAscendQuant aclnnAscendQuantV3
        dequant_bias aclnnDequantBias group_quant aclnnGroupQuant trans_quant_param
        aclnnTransQuantParamV2 aclnnTransQuantParamV3
    """,
    "quant.weights": """
        aclnnWeightQuantBatchMatmulNz weight_quant_batch_matmul_v2 aclnnWeightQuantBatchMatmulV2
        aclnnWeightQuantBatchMatmulV3
    """,
    "random.candidates": """
        sample_candidates aclnnSampleCandidates
    """,
    "random.continuous": """
        exponential aclnnSimThreadExponential normal aclnnNormalTensorTensor aclnnNormalTensorFloat
        aclnnNormalFloatTensor aclnnInplaceNormal aclnnNormalFloatFloat aclnnInplaceNormalTensor
        rrelu_with_noise aclnnRReluWithNoise aclnnInplaceRReluWithNoise uniform aclnnInplaceUniform
        aclnnInplaceUniformTensor
    """,
    "random.discrete": """
        bernoulli aclnnInplaceBernoulli aclnnInplaceBernoulliTensor random aclnnInplaceRandom
        aclnnInplaceRandomWithoutFromTo aclnnInplaceRandomTensor
        aclnnInplaceRandomWithoutFromToTensor
    """,
    "random.dropout": """
        dropout dropout_do_mask aclnnDropoutDoMask dropout_gen_mask aclnnDropoutGenMask
        aclnnDropoutGenMaskV2 aclnnDropoutV3 noise_dropout aclnnNoiseDropout
    """,
    "random.sampling": """
        multinomial aclnnMultinomial aclnnMultinomialTensor randperm aclnnRandperm
    """,
    "random.shaped": """
        random_gamma aclnnRandomGamma random_laplace aclnnRandomLaplace
    """,
    "reduce.extremes": """
        amax aclnnAmax aclnnMax amin aclnnAmin aclnnMin aminmax aclnnAminmax aclnnAminmaxAll
        aclnnAminmaxDim argmax aclnnArgMax argmin aclnnArgMin max aclnnMaxDim min aclnnMinDim
    """,
    "reduce.histograms": """
        bincount aclnnBincount histc aclnnHistc histogram_fixed_width aclnnHistogramFixedWidth
    """,
    "reduce.moments": """
        std aclnnStd std_mean aclnnStdMeanCorrection var aclnnVarCorrection var_mean aclnnVarMean
    """,
    "reduce.norms": """
        linalg_vector_norm aclnnLinalgVectorNorm logsumexp aclnnLogSumExp norm aclnnNorm
    """,
    "reduce.sums": """
        all aclnnAll any aclnnAny mean aclnnMean nansum aclnnReduceNansum prod aclnnProd
        aclnnProdDim sum aclnnReduceSum
    """,
    "rnn.cells": """
        thnn_fused_lstm_cell aclnnThnnFusedLstmCell thnn_fused_lstm_cell_backward
        aclnnThnnFusedLstmCellBackward
    """,
    "rnn.dynamic": """
        dynamic_gru aclnnDynamicGRU dynamic_rnn aclnnDynamicRNN
    """,
    "rnn.networks": """
        gru aclnnGRU lstm aclnnLSTM
    """,
    "scan": """
        cummax aclnnCummax cummin aclnnCummin cumprod aclnnCumprod cumsum aclnnCumsum
    """,
    "shape.copies": """
        cast aclnnCast channel_shuffle aclnnChannelShuffle copy aclnnInplaceCopy expand aclnnExpand
        flip aclnnFlip permute aclnnPermute repeat aclnnRepeat slice aclnnSlice
    """,
    "shape.joins": """
        cat aclnnCat chunk_cat aclnnChunkCat roll aclnnRoll split aclnnSplitTensor split_with_sizes
        aclnnSplitWithSize stack aclnnStack
    """,
    "shape.matrices": """
        diag aclnnDiag tril aclnnTril aclnnInplaceTril triu aclnnTriu aclnnInplaceTriu
    """,
    "shape.mirror": """
        mirror_pad aclnnMirrorPad
    """,
    "shape.padding": """
        constant_pad_nd aclnnConstantPadNd pad reflection_pad1d aclnnReflectionPad1d
        reflection_pad1d_backward aclnnReflectionPad1dBackward reflection_pad2d aclnnReflectionPad2d
        reflection_pad2d_backward aclnnReflectionPad2dBackward reflection_pad3d aclnnReflectionPad3d
        reflection_pad3d_backward aclnnReflectionPad3dBackward replication_pad1d
        aclnnReplicationPad1d replication_pad1d_backward aclnnReplicationPad1dBackward
        replication_pad2d aclnnReplicationPad2d replication_pad2d_backward
        aclnnReplicationPad2dBackward replication_pad3d aclnnReplicationPad3d
        replication_pad3d_backward aclnnReplicationPad3dBackward
    """,
    "shape.patches": """
        fold aclnnIm2colBackward unfold aclnnIm2col
    """,
    "shape.repeat_interleave": """
        repeat_interleave aclnnRepeatInterleave aclnnRepeatInterleaveWithDim
        aclnnRepeatInterleaveInt aclnnRepeatInterleaveIntWithDim repeat_interleave_grad
        aclnnRepeatInterleaveGrad aclnnRepeatInterleaveTensor
    """,
    "shape.slicing": """
        confusion_transpose aclnnConfusionTranspose strided_slice aclnnStridedSlice
    """,
    "shape.unfold": """
        unfold_grad aclnnUnfoldGrad
    """,
    "shape.volumes": """
        volume_patches aclnnVolumePatches
    """,
    "sort.order": """
        argsort aclnnArgsort kthvalue aclnnKthvalue median aclnnMedianDim aclnnMedian nanmedian
        aclnnNanMedianDim aclnnNanMedian sort aclnnSort topk aclnnTopk
    """,
    "sort.search": """
        bucketize aclnnBucketize searchsorted aclnnSearchSorted aclnnSearchSorteds
    """,
    "sort.truncation": """
        apply_top_k_top_p aclnnApplyTopKTopP top_k_top_p_sample aclnnTopKTopPSample
        aclnnTopKTopPSampleV2
    """,
    "sort.unique": """
        unique aclnnUnique2 unique_consecutive aclnnUniqueConsecutive aclnnUniqueDim unique_in_order
        aclnnUniqueInOrder aclnnUnique
    """,
    "text": """
        ban_repeated_ngrams aclnnBanRepeatedNgrams edit_distance aclnnEditDistance
    """,
    "unary.arithmetic": """
        abs aclnnAbs angle aclnnAngleV2 bitwise_not aclnnBitwiseNot ceil aclnnCeil aclnnInplaceCeil
        floor aclnnFloor aclnnInplaceFloor frac aclnnFrac aclnnInplaceFrac nan_to_num aclnnNanToNum
        aclnnInplaceNanToNum neg aclnnNeg aclnnInplaceNeg reciprocal aclnnReciprocal
        aclnnInplaceReciprocal round aclnnRound aclnnRoundDecimals aclnnInplaceRoundDecimals sign
        aclnnSign signbit aclnnSignbit trunc aclnnTrunc
    """,
    "unary.bessel": """
        i0e aclnnI0e i1e aclnnI1e
    """,
    "unary.functions": """
        acos aclnnAcos aclnnInplaceAcos acosh aclnnAcosh aclnnInplaceAcosh asin aclnnAsin
        aclnnInplaceAsin asinh aclnnAsinh aclnnInplaceAsinh atan aclnnAtan aclnnInplaceAtan atanh
        aclnnAtanh aclnnInplaceAtanh cos aclnnCos aclnnInplaceCos cosh aclnnCosh aclnnInplaceCosh
        erf aclnnErf aclnnInplaceErf erfc aclnnErfc aclnnInplaceErfc erfinv aclnnErfinv
        aclnnInplaceErfinv exp aclnnExp aclnnInplaceExp exp2 aclnnExp2 aclnnInplaceExp2 expm1
        aclnnExpm1 aclnnInplaceExpm1 log aclnnLog aclnnInplaceLog log10 aclnnLog10 aclnnInplaceLog10
        log1p aclnnLog1p aclnnInplaceLog1p log2 aclnnLog2 aclnnInplaceLog2 rsqrt aclnnRsqrt
        aclnnInplaceRsqrt sin aclnnSin aclnnInplaceSin sinc aclnnSinc aclnnInplaceSinc sinh
        aclnnSinh aclnnInplaceSinh sqrt aclnnSqrt aclnnInplaceSqrt tan aclnnTan aclnnInplaceTan tanh
        aclnnTanh aclnnInplaceTanh
    """,
    "unary.logit": """
        logit aclnnLogit logit_grad aclnnLogitGrad
    """,
    "unary.parts": """
        conj aclnnConj imag aclnnImag real aclnnReal
    """,
}
COMPOSITES = """
absolute allclose alpha_dropout arccos arccosh arcsin arcsinh arctan arctan2 arctanh argwhere
atleast_1d atleast_2d atleast_3d bilinear block_diag broadcast_tensors broadcast_to chunk clip clone
column_stack concat concatenate conj_physical copysign corrcoef cosine_embedding_loss
cosine_similarity count_nonzero cov cumulative_trapezoid deg2rad det detach diag_embed diagflat
diagonal diff dist divide dropout1d dropout2d dropout3d dsplit dstack empty empty_like fix flatten
fliplr flipud float_power fmax fmin full full_like gaussian_nll_loss ger greater greater_equal
gumbel_softmax heaviside hinge_embedding_loss hsplit hstack huber_loss hypot i0 inner instance_norm
isinf isnan isreal kron lcm ldexp less less_equal logdet lp_pool1d lp_pool2d lp_pool3d
margin_ranking_loss matrix_power meshgrid moveaxis movedim msort multi_margin_loss
multilabel_soft_margin_loss multiply nanmean narrow negative normalize not_equal numel ones outer
pairwise_distance pixel_shuffle pixel_unshuffle poisson_nll_loss positive quantile rad2deg rand
rand_like randint randn randn_like ravel relu6 reshape rot90 row_stack rrelu select selu sgn softmin
softsign square squeeze stop_gradient subtract swapaxes swapdims t tanhshrink tensor_split tensordot
tile transpose trapezoid trapz triplet_margin_loss true_divide unbind unflatten unsqueeze vdot
vsplit vstack zeros
"""
