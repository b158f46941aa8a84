# Generated from the declarations by tools/generate.py.

from aclops.acl.callbacks import aclrtLaunchCallback as aclrtLaunchCallback
from aclops.acl.callbacks import aclrtLaunchHostFunc as aclrtLaunchHostFunc
from aclops.acl.callbacks import aclrtProcessReport as aclrtProcessReport
from aclops.acl.callbacks import aclrtSubscribeReport as aclrtSubscribeReport
from aclops.acl.callbacks import aclrtUnSubscribeReport as aclrtUnSubscribeReport
from aclops.acl.constants import aclCubeMathType as aclCubeMathType
from aclops.acl.constants import aclDataType as aclDataType
from aclops.acl.constants import aclmdlRICaptureMode as aclmdlRICaptureMode
from aclops.acl.constants import aclmdlRICaptureStatus as aclmdlRICaptureStatus
from aclops.acl.constants import aclrtCallbackBlockType as aclrtCallbackBlockType
from aclops.acl.constants import aclrtEventFlag as aclrtEventFlag
from aclops.acl.constants import aclrtEventRecordedStatus as aclrtEventRecordedStatus
from aclops.acl.constants import aclrtEventWaitStatus as aclrtEventWaitStatus
from aclops.acl.constants import aclrtMemAllocationType as aclrtMemAllocationType
from aclops.acl.constants import aclrtMemAttr as aclrtMemAttr
from aclops.acl.constants import aclrtMemGranularityOptions as aclrtMemGranularityOptions
from aclops.acl.constants import aclrtMemHandleType as aclrtMemHandleType
from aclops.acl.constants import aclrtMemLocationType as aclrtMemLocationType
from aclops.acl.constants import aclrtMemMallocPolicy as aclrtMemMallocPolicy
from aclops.acl.constants import aclrtMemcpyKind as aclrtMemcpyKind
from aclops.acl.constants import aclrtRunMode as aclrtRunMode
from aclops.acl.constants import aclrtStreamFailureMode as aclrtStreamFailureMode
from aclops.acl.constants import aclrtStreamFlag as aclrtStreamFlag
from aclops.acl.constants import aclrtStreamStatus as aclrtStreamStatus
from aclops.acl.descriptors import aclCreateBoolArray as aclCreateBoolArray
from aclops.acl.descriptors import aclCreateFloatArray as aclCreateFloatArray
from aclops.acl.descriptors import aclCreateIntArray as aclCreateIntArray
from aclops.acl.descriptors import aclCreateScalar as aclCreateScalar
from aclops.acl.descriptors import aclCreateScalarList as aclCreateScalarList
from aclops.acl.descriptors import aclCreateTensor as aclCreateTensor
from aclops.acl.descriptors import aclCreateTensorList as aclCreateTensorList
from aclops.acl.descriptors import aclDestroyAclOpExecutor as aclDestroyAclOpExecutor
from aclops.acl.descriptors import aclDestroyBoolArray as aclDestroyBoolArray
from aclops.acl.descriptors import aclDestroyFloatArray as aclDestroyFloatArray
from aclops.acl.descriptors import aclDestroyIntArray as aclDestroyIntArray
from aclops.acl.descriptors import aclDestroyScalar as aclDestroyScalar
from aclops.acl.descriptors import aclDestroyScalarList as aclDestroyScalarList
from aclops.acl.descriptors import aclDestroyTensor as aclDestroyTensor
from aclops.acl.descriptors import aclDestroyTensorList as aclDestroyTensorList
from aclops.acl.descriptors import aclGetViewShape as aclGetViewShape
from aclops.acl.descriptors import aclSetAclOpExecutorRepeatable as aclSetAclOpExecutorRepeatable
from aclops.acl.descriptors import aclSetDynamicTensorAddr as aclSetDynamicTensorAddr
from aclops.acl.descriptors import aclSetInputTensorAddr as aclSetInputTensorAddr
from aclops.acl.descriptors import aclSetOutputTensorAddr as aclSetOutputTensorAddr
from aclops.acl.descriptors import aclSetTensorAddr as aclSetTensorAddr
from aclops.acl.device import aclFinalize as aclFinalize
from aclops.acl.device import aclGetRecentErrMsg as aclGetRecentErrMsg
from aclops.acl.device import aclInit as aclInit
from aclops.acl.device import aclnnFinalize as aclnnFinalize
from aclops.acl.device import aclnnInit as aclnnInit
from aclops.acl.device import aclrtCreateContext as aclrtCreateContext
from aclops.acl.device import aclrtDestroyContext as aclrtDestroyContext
from aclops.acl.device import aclrtDeviceCanAccessPeer as aclrtDeviceCanAccessPeer
from aclops.acl.device import aclrtDeviceDisablePeerAccess as aclrtDeviceDisablePeerAccess
from aclops.acl.device import aclrtDeviceEnablePeerAccess as aclrtDeviceEnablePeerAccess
from aclops.acl.device import aclrtGetCurrentContext as aclrtGetCurrentContext
from aclops.acl.device import aclrtGetDevice as aclrtGetDevice
from aclops.acl.device import aclrtGetDeviceCount as aclrtGetDeviceCount
from aclops.acl.device import aclrtGetRunMode as aclrtGetRunMode
from aclops.acl.device import aclrtGetSocName as aclrtGetSocName
from aclops.acl.device import aclrtResetDevice as aclrtResetDevice
from aclops.acl.device import aclrtSetCurrentContext as aclrtSetCurrentContext
from aclops.acl.device import aclrtSetDevice as aclrtSetDevice
from aclops.acl.device import aclrtSynchronizeDevice as aclrtSynchronizeDevice
from aclops.acl.device import aclrtSynchronizeDeviceWithTimeout as aclrtSynchronizeDeviceWithTimeout
from aclops.acl.graphs import aclmdlRICaptureBegin as aclmdlRICaptureBegin
from aclops.acl.graphs import aclmdlRICaptureEnd as aclmdlRICaptureEnd
from aclops.acl.graphs import aclmdlRICaptureGetInfo as aclmdlRICaptureGetInfo
from aclops.acl.graphs import aclmdlRICaptureThreadExchangeMode as aclmdlRICaptureThreadExchangeMode
from aclops.acl.graphs import aclmdlRIDestroy as aclmdlRIDestroy
from aclops.acl.graphs import aclmdlRIExecuteAsync as aclmdlRIExecuteAsync
from aclops.acl.memory import aclrtFree as aclrtFree
from aclops.acl.memory import aclrtFreeHost as aclrtFreeHost
from aclops.acl.memory import aclrtGetMemInfo as aclrtGetMemInfo
from aclops.acl.memory import aclrtMalloc as aclrtMalloc
from aclops.acl.memory import aclrtMallocAlign32 as aclrtMallocAlign32
from aclops.acl.memory import aclrtMallocHost as aclrtMallocHost
from aclops.acl.memory import aclrtMemcpy as aclrtMemcpy
from aclops.acl.memory import aclrtMemcpy2d as aclrtMemcpy2d
from aclops.acl.memory import aclrtMemcpy2dAsync as aclrtMemcpy2dAsync
from aclops.acl.memory import aclrtMemcpyAsync as aclrtMemcpyAsync
from aclops.acl.memory import aclrtMemset as aclrtMemset
from aclops.acl.memory import aclrtMemsetAsync as aclrtMemsetAsync
from aclops.acl.numbers import aclDataTypeSize as aclDataTypeSize
from aclops.acl.numbers import aclFloat16ToFloat as aclFloat16ToFloat
from aclops.acl.numbers import aclFloatToFloat16 as aclFloatToFloat16
from aclops.acl.streams import aclrtCreateEvent as aclrtCreateEvent
from aclops.acl.streams import aclrtCreateEventExWithFlag as aclrtCreateEventExWithFlag
from aclops.acl.streams import aclrtCreateEventWithFlag as aclrtCreateEventWithFlag
from aclops.acl.streams import aclrtCreateStream as aclrtCreateStream
from aclops.acl.streams import aclrtCreateStreamWithConfig as aclrtCreateStreamWithConfig
from aclops.acl.streams import aclrtDestroyEvent as aclrtDestroyEvent
from aclops.acl.streams import aclrtDestroyStream as aclrtDestroyStream
from aclops.acl.streams import aclrtDestroyStreamForce as aclrtDestroyStreamForce
from aclops.acl.streams import aclrtEventElapsedTime as aclrtEventElapsedTime
from aclops.acl.streams import aclrtQueryEventStatus as aclrtQueryEventStatus
from aclops.acl.streams import aclrtRecordEvent as aclrtRecordEvent
from aclops.acl.streams import aclrtResetEvent as aclrtResetEvent
from aclops.acl.streams import aclrtSetStreamFailureMode as aclrtSetStreamFailureMode
from aclops.acl.streams import aclrtStreamQuery as aclrtStreamQuery
from aclops.acl.streams import aclrtStreamWaitEvent as aclrtStreamWaitEvent
from aclops.acl.streams import aclrtSynchronizeEvent as aclrtSynchronizeEvent
from aclops.acl.streams import aclrtSynchronizeStream as aclrtSynchronizeStream
from aclops.acl.streams import aclrtSynchronizeStreamWithTimeout as aclrtSynchronizeStreamWithTimeout
from aclops.acl.virtual import aclrtFreePhysical as aclrtFreePhysical
from aclops.acl.virtual import aclrtMallocPhysical as aclrtMallocPhysical
from aclops.acl.virtual import aclrtMapMem as aclrtMapMem
from aclops.acl.virtual import aclrtMemGetAllocationGranularity as aclrtMemGetAllocationGranularity
from aclops.acl.virtual import aclrtMemLocation as aclrtMemLocation
from aclops.acl.virtual import aclrtPhysicalMemProp as aclrtPhysicalMemProp
from aclops.acl.virtual import aclrtReleaseMemAddress as aclrtReleaseMemAddress
from aclops.acl.virtual import aclrtReserveMemAddress as aclrtReserveMemAddress
from aclops.acl.virtual import aclrtUnmapMem as aclrtUnmapMem
from aclops.core.formats import aclFormat as aclFormat
from aclops.core.status import aclError as aclError

ACLNN_ERR_INNER: aclError
ACLNN_ERR_PARAM_INVALID: aclError
ACLNN_ERR_PARAM_NULLPTR: aclError
ACLNN_SUCCESS: aclError
ACL_BF16: aclDataType
ACL_BOOL: aclDataType
ACL_CALLBACK_BLOCK: aclrtCallbackBlockType
ACL_CALLBACK_NO_BLOCK: aclrtCallbackBlockType
ACL_COMPLEX128: aclDataType
ACL_COMPLEX32: aclDataType
ACL_COMPLEX64: aclDataType
ACL_CONTINUE_ON_FAILURE: aclrtStreamFailureMode
ACL_DDR_MEM: aclrtMemAttr
ACL_DDR_MEM_HUGE: aclrtMemAttr
ACL_DDR_MEM_NORMAL: aclrtMemAttr
ACL_DEVICE: aclrtRunMode
ACL_DOUBLE: aclDataType
ACL_DT_UNDEFINED: aclDataType
ACL_ERROR_INVALID_PARAM: aclError
ACL_ERROR_NONE: aclError
ACL_ERROR_REPEAT_INITIALIZE: aclError
ACL_ERROR_RT_EVENT_TIMESTAMP_INVALID: aclError
ACL_ERROR_RT_EVENT_TIMESTAMP_REVERSAL: aclError
ACL_ERROR_RT_FEATURE_NOT_SUPPORT: aclError
ACL_ERROR_RT_INTERNAL_ERROR: aclError
ACL_ERROR_RT_INVALID_DEVICEID: aclError
ACL_ERROR_RT_INVALID_HANDLE: aclError
ACL_ERROR_RT_MEMORY_ALLOCATION: aclError
ACL_ERROR_RT_NO_STREAM_RESOURCE: aclError
ACL_ERROR_RT_PARAM_INVALID: aclError
ACL_ERROR_RT_STREAM_CAPTURED: aclError
ACL_ERROR_RT_STREAM_NO_CB_REG: aclError
ACL_ERROR_RT_STREAM_SUBSCRIBE: aclError
ACL_ERROR_RT_STREAM_SYNC_TIMEOUT: aclError
ACL_ERROR_RT_THREAD_SUBSCRIBE: aclError
ACL_ERROR_RT_VECTOR_CORE_EXCEPTION: aclError
ACL_ERROR_RT_WAIT_TIMEOUT: aclError
ACL_EVENT_CAPTURE_STREAM_PROGRESS: aclrtEventFlag
ACL_EVENT_RECORDED_STATUS_COMPLETE: aclrtEventRecordedStatus
ACL_EVENT_RECORDED_STATUS_NOT_READY: aclrtEventRecordedStatus
ACL_EVENT_SYNC: aclrtEventFlag
ACL_EVENT_TIME_LINE: aclrtEventFlag
ACL_EVENT_WAIT_STATUS_COMPLETE: aclrtEventWaitStatus
ACL_EVENT_WAIT_STATUS_NOT_READY: aclrtEventWaitStatus
ACL_EVENT_WAIT_STATUS_RESERVED: aclrtEventWaitStatus
ACL_FLOAT: aclDataType
ACL_FLOAT16: aclDataType
ACL_FLOAT4_E1M2: aclDataType
ACL_FLOAT4_E2M1: aclDataType
ACL_FLOAT6_E2M3: aclDataType
ACL_FLOAT6_E3M2: aclDataType
ACL_FLOAT8_E4M3FN: aclDataType
ACL_FLOAT8_E5M2: aclDataType
ACL_FLOAT8_E8M0: aclDataType
ACL_FORMAT_FRACTAL_NZ: aclFormat
ACL_FORMAT_FRACTAL_NZ_C0_16: aclFormat
ACL_FORMAT_FRACTAL_NZ_C0_2: aclFormat
ACL_FORMAT_FRACTAL_NZ_C0_32: aclFormat
ACL_FORMAT_FRACTAL_NZ_C0_4: aclFormat
ACL_FORMAT_FRACTAL_NZ_C0_8: aclFormat
ACL_FORMAT_FRACTAL_Z: aclFormat
ACL_FORMAT_HWCN: aclFormat
ACL_FORMAT_NC: aclFormat
ACL_FORMAT_NC1HWC0: aclFormat
ACL_FORMAT_NC1HWC0_C04: aclFormat
ACL_FORMAT_NCDHW: aclFormat
ACL_FORMAT_NCHW: aclFormat
ACL_FORMAT_NCL: aclFormat
ACL_FORMAT_ND: aclFormat
ACL_FORMAT_NDC1HWC0: aclFormat
ACL_FORMAT_NDHWC: aclFormat
ACL_FORMAT_NHWC: aclFormat
ACL_FORMAT_UNDEFINED: aclFormat
ACL_FRACTAL_Z_3D: aclFormat
ACL_HBM_MEM: aclrtMemAttr
ACL_HBM_MEM_HUGE: aclrtMemAttr
ACL_HBM_MEM_NORMAL: aclrtMemAttr
ACL_HIFLOAT8: aclDataType
ACL_HOST: aclrtRunMode
ACL_INT16: aclDataType
ACL_INT32: aclDataType
ACL_INT4: aclDataType
ACL_INT64: aclDataType
ACL_INT8: aclDataType
ACL_MEMCPY_DEFAULT: aclrtMemcpyKind
ACL_MEMCPY_DEVICE_TO_DEVICE: aclrtMemcpyKind
ACL_MEMCPY_DEVICE_TO_HOST: aclrtMemcpyKind
ACL_MEMCPY_HOST_TO_DEVICE: aclrtMemcpyKind
ACL_MEMCPY_HOST_TO_HOST: aclrtMemcpyKind
ACL_MEM_ALLOCATION_TYPE_PINNED: aclrtMemAllocationType
ACL_MEM_HANDLE_TYPE_NONE: aclrtMemHandleType
ACL_MEM_LOCATION_TYPE_DEVICE: aclrtMemLocationType
ACL_MEM_MALLOC_HUGE1G_ONLY: aclrtMemMallocPolicy
ACL_MEM_MALLOC_HUGE_FIRST: aclrtMemMallocPolicy
ACL_MEM_MALLOC_HUGE_ONLY: aclrtMemMallocPolicy
ACL_MEM_MALLOC_NORMAL_ONLY: aclrtMemMallocPolicy
ACL_MODEL_RI_CAPTURE_MODE_GLOBAL: aclmdlRICaptureMode
ACL_MODEL_RI_CAPTURE_MODE_RELAXED: aclmdlRICaptureMode
ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL: aclmdlRICaptureMode
ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE: aclmdlRICaptureStatus
ACL_MODEL_RI_CAPTURE_STATUS_INVALIDATED: aclmdlRICaptureStatus
ACL_MODEL_RI_CAPTURE_STATUS_NONE: aclmdlRICaptureStatus
ACL_RT_MEM_ALLOC_GRANULARITY_MINIMUM: aclrtMemGranularityOptions
ACL_RT_MEM_ALLOC_GRANULARITY_RECOMMENDED: aclrtMemGranularityOptions
ACL_STOP_ON_FAILURE: aclrtStreamFailureMode
ACL_STREAM_FAST_LAUNCH: aclrtStreamFlag
ACL_STREAM_FAST_SYNC: aclrtStreamFlag
ACL_STREAM_STATUS_COMPLETE: aclrtStreamStatus
ACL_STREAM_STATUS_NOT_READY: aclrtStreamStatus
ACL_STREAM_STATUS_RESERVED: aclrtStreamStatus
ACL_STRING: aclDataType
ACL_SUCCESS: aclError
ACL_UINT1: aclDataType
ACL_UINT16: aclDataType
ACL_UINT32: aclDataType
ACL_UINT64: aclDataType
ACL_UINT8: aclDataType
ALLOW_FP32_DOWN_PRECISION: aclCubeMathType
KEEP_DTYPE: aclCubeMathType
USE_FP16: aclCubeMathType
USE_FP32_ADD: aclCubeMathType
USE_HF32: aclCubeMathType
