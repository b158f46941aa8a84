"""The names that each module declares. Generated from the declarations by tools/generate.py."""

MODULES = {
    "sort.order": """
        argsort aclnnArgsort kthvalue aclnnKthvalue median aclnnMedianDim aclnnMedian nanmedian
        aclnnNanMedianDim aclnnNanMedian sort aclnnSort topk aclnnTopk
    """,
    "sort.search": """
        bucketize aclnnBucketize searchsorted aclnnSearchSorted aclnnSearchSorteds
    """,
    "sort.unique": """
        unique aclnnUnique2 unique_consecutive aclnnUniqueConsecutive aclnnUniqueDim aclnnUnique
    """,
    "unary": """
        cos aclnnCos aclnnInplaceCos cosh aclnnCosh aclnnInplaceCosh
    """,
}
