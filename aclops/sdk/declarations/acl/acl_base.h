#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

STATUS(aclError);
CONSTANTS(aclError);
ENUM(aclDataType);
ENUM(aclFormat);
HANDLE(aclrtContext);
HANDLE(aclrtStream);
HANDLE(aclrtEvent);
typedef uint16_t aclFloat16;

NATIVE const char *aclGetRecentErrMsg(void);
const char *aclrtGetSocName(void);
size_t aclDataTypeSize(aclDataType dataType);
NATIVE aclFloat16 aclFloatToFloat16(float value);
NATIVE float aclFloat16ToFloat(aclFloat16 value);
