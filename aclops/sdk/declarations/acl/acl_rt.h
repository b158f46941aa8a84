#include "acl_base.h"

ENUM(aclrtRunMode);

aclError aclrtGetRunMode(OUT aclrtRunMode *runMode);
aclError aclrtGetDeviceCount(OUT uint32_t *count);
aclError aclrtSetDevice(int32_t deviceId);
aclError aclrtGetDevice(OUT int32_t *deviceId);
aclError aclrtResetDevice(int32_t deviceId);
aclError aclrtSynchronizeDevice(void);
aclError aclrtSynchronizeDeviceWithTimeout(int32_t timeout);
aclError aclrtDeviceCanAccessPeer(OUT int32_t *canAccessPeer, int32_t deviceId, int32_t peerDeviceId);
aclError aclrtDeviceEnablePeerAccess(int32_t peerDeviceId, uint32_t flags);
aclError aclrtDeviceDisablePeerAccess(int32_t peerDeviceId);
aclError aclrtCreateContext(OUT aclrtContext *context, int32_t deviceId);
aclError aclrtDestroyContext(aclrtContext context);
aclError aclrtSetCurrentContext(aclrtContext context);
aclError aclrtGetCurrentContext(OUT aclrtContext *context);

/* Streams and events */

CONSTANTS(aclrtStreamFlag);
CONSTANTS(aclrtStreamFailureMode);
CONSTANTS(aclrtEventFlag);
ENUM(aclrtStreamStatus);
ENUM(aclrtEventRecordedStatus);
ENUM(aclrtEventWaitStatus);

aclError aclrtCreateStream(OUT aclrtStream *stream);
aclError aclrtCreateStreamWithConfig(OUT aclrtStream *stream, uint32_t priority, uint32_t flags);
aclError aclrtDestroyStream(aclrtStream stream);
aclError aclrtDestroyStreamForce(aclrtStream stream);
aclError aclrtSynchronizeStream(aclrtStream stream);
aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t timeout);
aclError aclrtStreamQuery(aclrtStream stream, OUT aclrtStreamStatus *status);
aclError aclrtSetStreamFailureMode(aclrtStream stream, uint64_t mode);
aclError aclrtCreateEvent(OUT aclrtEvent *event);
aclError aclrtCreateEventWithFlag(OUT aclrtEvent *event, uint32_t flags);
aclError aclrtCreateEventExWithFlag(OUT aclrtEvent *event, uint32_t flags);
aclError aclrtDestroyEvent(aclrtEvent event);
aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream);
aclError aclrtResetEvent(aclrtEvent event, aclrtStream stream);
aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event);
aclError aclrtSynchronizeEvent(aclrtEvent event);
aclError aclrtQueryEventStatus(aclrtEvent event, OUT aclrtEventRecordedStatus *status);
aclError aclrtEventElapsedTime(OUT float *milliseconds, aclrtEvent start, aclrtEvent end);

/* Callbacks */

ENUM(aclrtCallbackBlockType);
typedef void (*aclrtCallback)(void *userData);
typedef void (*aclrtHostFunc)(void *userData);

aclError aclrtLaunchHostFunc(aclrtStream stream, aclrtHostFunc fn, void *userData);
aclError aclrtSubscribeReport(uint64_t threadId, aclrtStream stream);
aclError aclrtUnSubscribeReport(uint64_t threadId, aclrtStream stream);
aclError aclrtLaunchCallback(aclrtCallback fn, void *userData, aclrtCallbackBlockType blockType, aclrtStream stream);
aclError aclrtProcessReport(int32_t timeout);

/* Memory */

ENUM(aclrtMemMallocPolicy);
ENUM(aclrtMemAttr);
ENUM(aclrtMemcpyKind);

aclError aclrtMalloc(OUT void **ptr, size_t size, aclrtMemMallocPolicy policy);
aclError aclrtMallocAlign32(OUT void **ptr, size_t size, aclrtMemMallocPolicy policy);
aclError aclrtMallocHost(OUT void **ptr, size_t size);
aclError aclrtFree(void *ptr);
aclError aclrtFreeHost(void *ptr);
aclError aclrtGetMemInfo(aclrtMemAttr attr, OUT size_t *free, OUT size_t *total);
aclError aclrtMemcpy(void *dst, size_t dstMax, const void *src, size_t count, aclrtMemcpyKind kind);
aclError aclrtMemcpyAsync(void *dst, size_t dstMax, const void *src, size_t count, aclrtMemcpyKind kind, aclrtStream stream);
aclError aclrtMemcpy2d(void *dst, size_t dpitch, const void *src, size_t spitch, size_t width, size_t height, aclrtMemcpyKind kind);
aclError aclrtMemcpy2dAsync(void *dst, size_t dpitch, const void *src, size_t spitch, size_t width, size_t height, aclrtMemcpyKind kind, aclrtStream stream);
aclError aclrtMemset(void *ptr, size_t maxCount, int32_t value, size_t count);
aclError aclrtMemsetAsync(void *ptr, size_t maxCount, int32_t value, size_t count, aclrtStream stream);

/* Virtual memory */

ENUM(aclrtMemHandleType);
ENUM(aclrtMemAllocationType);
ENUM(aclrtMemLocationType);
ENUM(aclrtMemGranularityOptions);
HANDLE(aclrtDrvMemHandle);

typedef struct aclrtMemLocation {
    uint32_t id;
    aclrtMemLocationType type;
} aclrtMemLocation;

typedef struct aclrtPhysicalMemProp {
    aclrtMemHandleType handleType;
    aclrtMemAllocationType allocationType;
    aclrtMemAttr memAttr;
    aclrtMemLocation location;
    uint64_t reserve;
} aclrtPhysicalMemProp;

aclError aclrtMemGetAllocationGranularity(const aclrtPhysicalMemProp *prop, aclrtMemGranularityOptions option, OUT size_t *granularity);
aclError aclrtReserveMemAddress(OUT void **ptr, size_t size, size_t alignment, void *hint, uint64_t flags);
aclError aclrtReleaseMemAddress(void *ptr);
aclError aclrtMallocPhysical(OUT aclrtDrvMemHandle *handle, size_t size, const aclrtPhysicalMemProp *prop, uint64_t flags);
aclError aclrtFreePhysical(aclrtDrvMemHandle handle);
aclError aclrtMapMem(void *ptr, size_t size, size_t offset, aclrtDrvMemHandle handle, uint64_t flags);
aclError aclrtUnmapMem(void *ptr);
