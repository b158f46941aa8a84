#include "../aclnn/aclnn_base.h"

aclnnStatus aclnnCalculateMatmulWeightSize(const aclIntArray *tensorShape, OUT uint64_t *size);
aclnnStatus aclnnCalculateMatmulWeightSizeV2(const aclIntArray *tensorShape, aclDataType dataType, OUT uint64_t *size);
