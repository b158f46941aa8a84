#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "data_type.h"
#include "format.h"
#include "status.h"
#include "types.h"

HANDLE(OH_AI_TensorHandle);
HANDLE(OH_AI_AllocatorHandle);

OH_AI_TensorHandle OH_AI_TensorCreate(const char *name, OH_AI_DataType type, const int64_t *shape, size_t shape_num, const void *data, size_t data_len);
void OH_AI_TensorDestroy(OH_AI_TensorHandle *tensor);
OH_AI_TensorHandle OH_AI_TensorClone(OH_AI_TensorHandle tensor);
void OH_AI_TensorSetName(OH_AI_TensorHandle tensor, const char *name);
const char *OH_AI_TensorGetName(OH_AI_TensorHandle tensor);
void OH_AI_TensorSetDataType(OH_AI_TensorHandle tensor, OH_AI_DataType type);
OH_AI_DataType OH_AI_TensorGetDataType(OH_AI_TensorHandle tensor);
void OH_AI_TensorSetShape(OH_AI_TensorHandle tensor, const int64_t *shape, size_t shape_num);
const int64_t *OH_AI_TensorGetShape(OH_AI_TensorHandle tensor, OUT size_t *shape_num);
void OH_AI_TensorSetFormat(OH_AI_TensorHandle tensor, OH_AI_Format format);
OH_AI_Format OH_AI_TensorGetFormat(OH_AI_TensorHandle tensor);
void OH_AI_TensorSetData(OH_AI_TensorHandle tensor, void *data);
OH_AI_Status OH_AI_TensorSetUserData(OH_AI_TensorHandle tensor, void *data, size_t data_size);
const void *OH_AI_TensorGetData(OH_AI_TensorHandle tensor);
void *OH_AI_TensorGetMutableData(OH_AI_TensorHandle tensor);
int64_t OH_AI_TensorGetElementNum(OH_AI_TensorHandle tensor);
size_t OH_AI_TensorGetDataSize(OH_AI_TensorHandle tensor);
OH_AI_AllocatorHandle OH_AI_TensorGetAllocator(OH_AI_TensorHandle tensor);
OH_AI_Status OH_AI_TensorSetAllocator(OH_AI_TensorHandle tensor, OH_AI_AllocatorHandle allocator);
