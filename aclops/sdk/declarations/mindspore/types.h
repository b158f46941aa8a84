ENUM(OH_AI_ModelType);
ENUM(OH_AI_DeviceType);
ENUM(OH_AI_NNRTDeviceType);
ENUM(OH_AI_PerformanceMode);
ENUM(OH_AI_Priority);
ENUM(OH_AI_OptimizationLevel);
ENUM(OH_AI_QuantizationType);
OPAQUE(NNRTDeviceDesc);
