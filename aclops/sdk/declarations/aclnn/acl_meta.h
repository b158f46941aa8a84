#include "../acl/acl_base.h"

STATUS(aclnnStatus);
DESCRIPTOR(aclTensor);
DESCRIPTOR(aclScalar);
DESCRIPTOR(aclIntArray);
DESCRIPTOR(aclFloatArray);
DESCRIPTOR(aclBoolArray);
DESCRIPTOR(aclTensorList);
DESCRIPTOR(aclScalarList);
OPAQUE(aclOpExecutor);

NATIVE aclTensor *aclCreateTensor(const int64_t *viewDims, uint64_t viewDimsNum, aclDataType dataType, const int64_t *strides, int64_t offset, aclFormat format, const int64_t *storageDims, uint64_t storageDimsNum, void *data);
NATIVE aclScalar *aclCreateScalar(const void *value, aclDataType dataType);
NATIVE aclIntArray *aclCreateIntArray(const int64_t *values, uint64_t count);
NATIVE aclFloatArray *aclCreateFloatArray(const float *values, uint64_t count);
NATIVE aclBoolArray *aclCreateBoolArray(const bool *values, uint64_t count);
NATIVE aclTensorList *aclCreateTensorList(const aclTensor *const *tensors, uint64_t count);
NATIVE aclScalarList *aclCreateScalarList(const aclScalar *const *scalars, uint64_t count);
NATIVE aclnnStatus aclDestroyTensor(const aclTensor *tensor);
NATIVE aclnnStatus aclDestroyScalar(const aclScalar *scalar);
NATIVE aclnnStatus aclDestroyIntArray(const aclIntArray *array);
NATIVE aclnnStatus aclDestroyFloatArray(const aclFloatArray *array);
NATIVE aclnnStatus aclDestroyBoolArray(const aclBoolArray *array);
NATIVE aclnnStatus aclDestroyTensorList(const aclTensorList *tensors);
NATIVE aclnnStatus aclDestroyScalarList(const aclScalarList *scalars);
aclnnStatus aclGetViewShape(const aclTensor *tensor, OUT int64_t **viewDims, OUT uint64_t *viewDimsNum);

aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor *executor);
aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor *executor);
aclnnStatus aclSetTensorAddr(aclOpExecutor *executor, size_t index, const aclTensor *tensor, void *addr);
aclnnStatus aclSetInputTensorAddr(aclOpExecutor *executor, size_t index, const aclTensor *tensor, void *addr);
aclnnStatus aclSetOutputTensorAddr(aclOpExecutor *executor, size_t index, const aclTensor *tensor, void *addr);
aclnnStatus aclSetDynamicTensorAddr(aclOpExecutor *executor, size_t index, size_t position, const aclTensorList *tensorList, void *addr);
