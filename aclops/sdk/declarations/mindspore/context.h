#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "status.h"
#include "types.h"

HANDLE(OH_AI_ContextHandle);
HANDLE(OH_AI_DeviceInfoHandle);

OH_AI_ContextHandle OH_AI_ContextCreate(void);
void OH_AI_ContextDestroy(OH_AI_ContextHandle *context);
void OH_AI_ContextSetThreadNum(OH_AI_ContextHandle context, int32_t thread_num);
int32_t OH_AI_ContextGetThreadNum(OH_AI_ContextHandle context);
void OH_AI_ContextSetThreadAffinityMode(OH_AI_ContextHandle context, int mode);
int OH_AI_ContextGetThreadAffinityMode(OH_AI_ContextHandle context);
void OH_AI_ContextSetThreadAffinityCoreList(OH_AI_ContextHandle context, const int32_t *core_list, size_t core_num);
const int32_t *OH_AI_ContextGetThreadAffinityCoreList(OH_AI_ContextHandle context, OUT size_t *core_num);
void OH_AI_ContextSetEnableParallel(OH_AI_ContextHandle context, bool is_parallel);
bool OH_AI_ContextGetEnableParallel(OH_AI_ContextHandle context);
void OH_AI_ContextAddDeviceInfo(OH_AI_ContextHandle context, OH_AI_DeviceInfoHandle device_info);

/* Devices */

OH_AI_DeviceInfoHandle OH_AI_DeviceInfoCreate(OH_AI_DeviceType device_type);
void OH_AI_DeviceInfoDestroy(OH_AI_DeviceInfoHandle *device_info);
OH_AI_DeviceType OH_AI_DeviceInfoGetDeviceType(OH_AI_DeviceInfoHandle device_info);
void OH_AI_DeviceInfoSetProvider(OH_AI_DeviceInfoHandle device_info, const char *provider);
const char *OH_AI_DeviceInfoGetProvider(OH_AI_DeviceInfoHandle device_info);
void OH_AI_DeviceInfoSetProviderDevice(OH_AI_DeviceInfoHandle device_info, const char *device);
const char *OH_AI_DeviceInfoGetProviderDevice(OH_AI_DeviceInfoHandle device_info);
void OH_AI_DeviceInfoSetEnableFP16(OH_AI_DeviceInfoHandle device_info, bool is_fp16);
bool OH_AI_DeviceInfoGetEnableFP16(OH_AI_DeviceInfoHandle device_info);
void OH_AI_DeviceInfoSetFrequency(OH_AI_DeviceInfoHandle device_info, int frequency);
int OH_AI_DeviceInfoGetFrequency(OH_AI_DeviceInfoHandle device_info);

/* The Neural Network Runtime */

void OH_AI_DeviceInfoSetDeviceId(OH_AI_DeviceInfoHandle device_info, size_t device_id);
size_t OH_AI_DeviceInfoGetDeviceId(OH_AI_DeviceInfoHandle device_info);
void OH_AI_DeviceInfoSetPerformanceMode(OH_AI_DeviceInfoHandle device_info, OH_AI_PerformanceMode mode);
OH_AI_PerformanceMode OH_AI_DeviceInfoGetPerformanceMode(OH_AI_DeviceInfoHandle device_info);
void OH_AI_DeviceInfoSetPriority(OH_AI_DeviceInfoHandle device_info, OH_AI_Priority priority);
OH_AI_Priority OH_AI_DeviceInfoGetPriority(OH_AI_DeviceInfoHandle device_info);
OH_AI_Status OH_AI_DeviceInfoAddExtension(OH_AI_DeviceInfoHandle device_info, const char *name, BYTES const char *value, size_t value_size);
NNRTDeviceDesc *OH_AI_GetAllNNRTDeviceDescs(OUT size_t *num);
NNRTDeviceDesc *OH_AI_GetElementOfNNRTDeviceDescs(NNRTDeviceDesc *descs, size_t index);
void OH_AI_DestroyAllNNRTDeviceDescs(NNRTDeviceDesc **descs);
size_t OH_AI_GetDeviceIdFromNNRTDeviceDesc(const NNRTDeviceDesc *desc);
const char *OH_AI_GetNameFromNNRTDeviceDesc(const NNRTDeviceDesc *desc);
OH_AI_NNRTDeviceType OH_AI_GetTypeFromNNRTDeviceDesc(const NNRTDeviceDesc *desc);
OH_AI_DeviceInfoHandle OH_AI_CreateNNRTDeviceInfoByName(const char *name);
OH_AI_DeviceInfoHandle OH_AI_CreateNNRTDeviceInfoByType(OH_AI_NNRTDeviceType type);
