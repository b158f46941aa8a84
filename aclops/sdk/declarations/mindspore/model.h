#include "context.h"
#include "tensor.h"

CONSTANTS(OH_AI_MAX_SHAPE_NUM);
HANDLE(OH_AI_ModelHandle);
HANDLE(OH_AI_TrainCfgHandle);

typedef struct OH_AI_TensorHandleArray {
    size_t handle_num;
    OH_AI_TensorHandle *handle_list;
} OH_AI_TensorHandleArray;

typedef struct OH_AI_ShapeInfo {
    size_t shape_num;
    int64_t shape[32];
} OH_AI_ShapeInfo;

typedef struct OH_AI_CallBackParam {
    char *node_name;
    char *node_type;
} OH_AI_CallBackParam;

/* What it is given lasts until it returns. If it returns false, the run ends with an error. */
typedef bool (*OH_AI_KernelCallBack)(const OH_AI_TensorHandleArray inputs, const OH_AI_TensorHandleArray outputs, const OH_AI_CallBackParam info);

OH_AI_ModelHandle OH_AI_ModelCreate(void);
void OH_AI_ModelDestroy(OH_AI_ModelHandle *model);
OH_AI_Status OH_AI_ModelBuild(OH_AI_ModelHandle model, const void *model_data, size_t data_size, OH_AI_ModelType model_type, OH_AI_ContextHandle context);
OH_AI_Status OH_AI_ModelBuildFromFile(OH_AI_ModelHandle model, const char *model_path, OH_AI_ModelType model_type, OH_AI_ContextHandle context);
OH_AI_Status OH_AI_ModelResize(OH_AI_ModelHandle model, OH_AI_TensorHandleArray inputs, OH_AI_ShapeInfo *shape_infos, size_t shape_info_num);
OH_AI_Status OH_AI_ModelPredict(OH_AI_ModelHandle model, OH_AI_TensorHandleArray inputs, OH_AI_TensorHandleArray *outputs, OH_AI_KernelCallBack before, OH_AI_KernelCallBack after);
OH_AI_TensorHandleArray OH_AI_ModelGetInputs(OH_AI_ModelHandle model);
OH_AI_TensorHandleArray OH_AI_ModelGetOutputs(OH_AI_ModelHandle model);
OH_AI_TensorHandle OH_AI_ModelGetInputByTensorName(OH_AI_ModelHandle model, const char *tensor_name);
OH_AI_TensorHandle OH_AI_ModelGetOutputByTensorName(OH_AI_ModelHandle model, const char *tensor_name);

/* Training */

OH_AI_TrainCfgHandle OH_AI_TrainCfgCreate(void);
void OH_AI_TrainCfgDestroy(OH_AI_TrainCfgHandle *train_cfg);
void OH_AI_TrainCfgSetLossName(OH_AI_TrainCfgHandle train_cfg, const char **loss_name, size_t num);
char **OH_AI_TrainCfgGetLossName(OH_AI_TrainCfgHandle train_cfg, OUT size_t *num);
void OH_AI_TrainCfgSetOptimizationLevel(OH_AI_TrainCfgHandle train_cfg, OH_AI_OptimizationLevel level);
OH_AI_OptimizationLevel OH_AI_TrainCfgGetOptimizationLevel(OH_AI_TrainCfgHandle train_cfg);
OH_AI_Status OH_AI_TrainModelBuild(OH_AI_ModelHandle model, const void *model_data, size_t data_size, OH_AI_ModelType model_type, OH_AI_ContextHandle context, OH_AI_TrainCfgHandle train_cfg);
OH_AI_Status OH_AI_TrainModelBuildFromFile(OH_AI_ModelHandle model, const char *model_path, OH_AI_ModelType model_type, OH_AI_ContextHandle context, OH_AI_TrainCfgHandle train_cfg);
OH_AI_Status OH_AI_RunStep(OH_AI_ModelHandle model, OH_AI_KernelCallBack before, OH_AI_KernelCallBack after);
OH_AI_Status OH_AI_ModelSetTrainMode(OH_AI_ModelHandle model, bool train);
bool OH_AI_ModelGetTrainMode(OH_AI_ModelHandle model);
OH_AI_Status OH_AI_ModelSetLearningRate(OH_AI_ModelHandle model, float learning_rate);
float OH_AI_ModelGetLearningRate(OH_AI_ModelHandle model);
OH_AI_TensorHandleArray OH_AI_ModelGetWeights(OH_AI_ModelHandle model);
OH_AI_Status OH_AI_ModelUpdateWeights(OH_AI_ModelHandle model, OH_AI_TensorHandleArray new_weights);
OH_AI_Status OH_AI_ModelSetupVirtualBatch(OH_AI_ModelHandle model, int virtual_batch_multiplier, float lr, float momentum);
OH_AI_Status OH_AI_ExportModel(OH_AI_ModelHandle model, OH_AI_ModelType model_type, const char *model_file, OH_AI_QuantizationType quantization_type, bool export_inference_only, char **output_tensor_name, size_t num);
OH_AI_Status OH_AI_ExportModelBuffer(OH_AI_ModelHandle model, OH_AI_ModelType model_type, OUT char **model_data, OUT size_t *data_size, OH_AI_QuantizationType quantization_type, bool export_inference_only, char **output_tensor_name, size_t num);
OH_AI_Status OH_AI_ExportWeightsCollaborateWithMicro(OH_AI_ModelHandle model, OH_AI_ModelType model_type, const char *weight_file, bool is_inference, bool enable_fp16, char **changeable_weights_name, size_t num);
