/* Every OH_AI call, on the models in a folder. A second argument asks for a run that overflows. */
#include <stddef.h>
#include <unistd.h>

#include "expect.h"
#include "mindspore/model.h"

#define SAME(found, wanted) EXPECT(!strcmp(found, wanted))
#define MINDIR OH_AI_MODELTYPE_MINDIR
#define FLOAT32 OH_AI_DATATYPE_NUMBERTYPE_FLOAT32

typedef OH_AI_TensorHandle Tensor;
typedef OH_AI_TensorHandleArray Tensors;

_Static_assert(sizeof(Tensors) == 16 && offsetof(Tensors, handle_list) == 8, "");
_Static_assert(sizeof(OH_AI_ShapeInfo) == 8 + 8 * OH_AI_MAX_SHAPE_NUM, "");
_Static_assert(offsetof(OH_AI_CallBackParam, node_type) == 8, "");
_Static_assert(sizeof(OH_AI_Status) == 4 && sizeof(OH_AI_ModelType) == 4, "");
_Static_assert((uint32_t)OH_AI_STATUS_LITE_INPUT_TENSOR_ERROR == 0xFFFFFF9B, "");
_Static_assert(OH_AI_MODELTYPE_INVALID == 0xFFFFFFFF && OH_AI_DEVICETYPE_NNRT == 60, "");

static float x[3][6] = {{1, -2, 3, 0, 1, 2}, {-1, 0, 2, 1, 1, -3}, {2, 2, -1, 0, 3, 1}};

static void contexts(void) {
    OH_AI_ContextHandle context = OH_AI_ContextCreate();
    OH_AI_ContextSetThreadNum(context, -3), OH_AI_ContextSetThreadAffinityMode(context, 2);
    OH_AI_ContextSetEnableParallel(context, true);
    EXPECT(OH_AI_ContextGetThreadNum(context) == -3 && OH_AI_ContextGetEnableParallel(context));
    EXPECT(OH_AI_ContextGetThreadAffinityMode(context) == 2);
    EXPECT(OH_AI_ContextGetThreadAffinityMode(NULL) == -1);
    size_t count = 9;
    EXPECT(!OH_AI_ContextGetThreadAffinityCoreList(context, &count) && !count);
    OH_AI_ContextSetThreadAffinityCoreList(context, (int32_t[]){3, 1}, 2);
    const int32_t *cores = OH_AI_ContextGetThreadAffinityCoreList(context, &count);
    EXPECT(count == 2 && cores[0] == 3 && cores[1] == 1);

    OH_AI_DeviceInfoHandle cpu = OH_AI_DeviceInfoCreate(OH_AI_DEVICETYPE_CPU),
                           npu = OH_AI_DeviceInfoCreate(OH_AI_DEVICETYPE_KIRIN_NPU);
    OH_AI_DeviceInfoSetProvider(cpu, "naïve\xff"), OH_AI_DeviceInfoSetProviderDevice(cpu, "core");
    const char *provider = OH_AI_DeviceInfoGetProvider(cpu);
    SAME(OH_AI_DeviceInfoGetProviderDevice(cpu), "core"), SAME(provider, "naïve\xff");
    OH_AI_DeviceInfoSetEnableFP16(cpu, true), OH_AI_DeviceInfoSetFrequency(npu, 1);
    EXPECT(OH_AI_DeviceInfoGetEnableFP16(cpu) && OH_AI_DeviceInfoGetFrequency(npu) == 1);
    OH_AI_ContextAddDeviceInfo(context, cpu);
    OH_AI_ContextDestroy(&context), OH_AI_DeviceInfoDestroy(&npu);
    EXPECT(!context && !npu && !OH_AI_DeviceInfoGetProvider(cpu));

    NNRTDeviceDesc *descs = OH_AI_GetAllNNRTDeviceDescs(&count),
                   *first = OH_AI_GetElementOfNNRTDeviceDescs(descs, 0);
    EXPECT(count == 1 && !OH_AI_GetElementOfNNRTDeviceDescs(descs, 1));
    OH_AI_DeviceInfoHandle
        named = OH_AI_CreateNNRTDeviceInfoByName(OH_AI_GetNameFromNNRTDeviceDesc(first)),
        typed = OH_AI_CreateNNRTDeviceInfoByType(OH_AI_GetTypeFromNNRTDeviceDesc(first));
    EXPECT(OH_AI_DeviceInfoGetDeviceType(named) == OH_AI_DEVICETYPE_NNRT);
    EXPECT(OH_AI_DeviceInfoGetDeviceId(typed) == OH_AI_GetDeviceIdFromNNRTDeviceDesc(first));
    OH_AI_DeviceInfoSetDeviceId(named, SIZE_MAX);
    OH_AI_DeviceInfoSetPerformanceMode(named, OH_AI_PERFORMANCE_HIGH);
    OH_AI_DeviceInfoSetPriority(named, OH_AI_PRIORITY_LOW);
    EXPECT(OH_AI_DeviceInfoGetDeviceId(named) == SIZE_MAX);
    EXPECT(OH_AI_DeviceInfoGetPerformanceMode(named) == 3);
    EXPECT(OH_AI_DeviceInfoGetPriority(named) == 1);
    OK(OH_AI_DeviceInfoAddExtension(named, "QuantBuffer", (char[]){1, 2}, 2));
    FAILS(OH_AI_DeviceInfoAddExtension(named, "CachePath", NULL, 0), -2, "value is null");
    OH_AI_DestroyAllNNRTDeviceDescs(&descs);
    EXPECT(!descs && !OH_AI_GetNameFromNNRTDeviceDesc(first));
}

static void tensors(void) {
    Tensor tensor = OH_AI_TensorCreate("first", FLOAT32, (int64_t[]){3, 6}, 2, x, sizeof x);
    size_t rank;
    const char *name = OH_AI_TensorGetName(tensor);
    const int64_t *shape = OH_AI_TensorGetShape(tensor, &rank);
    float *own = OH_AI_TensorGetMutableData(tensor), other[18] = {7};
    for (int k = 0; k < 300; k++) { /* those pointers outlast any number of others */
        Tensor clone = OH_AI_TensorClone(tensor);
        SAME(OH_AI_TensorGetName(clone), "first_duplicate");
        char label[16];
        sprintf(label, "%d", k), OH_AI_TensorSetName(clone, label);
        SAME(OH_AI_TensorGetName(clone), label);
        EXPECT(OH_AI_TensorGetData(clone) != own && !memcmp(OH_AI_TensorGetData(clone), x, 72));
        OH_AI_TensorDestroy(&clone);
    }
    EXPECT(name == OH_AI_TensorGetName(tensor) && shape == OH_AI_TensorGetShape(tensor, &rank));
    EXPECT(!strcmp(name, "first") && rank == 2 && shape[0] == 3 && shape[1] == 6);
    EXPECT(own != *x && OH_AI_TensorGetDataSize(tensor) == 72);

    FAILS(OH_AI_TensorSetUserData(tensor, other, 68), -3, "68 bytes");
    FAILS(OH_AI_TensorSetUserData(tensor, other, SIZE_MAX), -3, "bytes");
    FAILS(OH_AI_TensorSetUserData(tensor, NULL, 72), -2, "null");
    OH_AI_TensorSetData(tensor, other);
    EXPECT(OH_AI_TensorGetData(tensor) == other);
    Tensor usurper = OH_AI_TensorClone(tensor); /* it would get the old data, if that were freed */
    OH_AI_TensorSetData(tensor, own);
    EXPECT(OH_AI_TensorGetData(tensor) == own && !memcmp(own, x, sizeof x));
    OK(OH_AI_TensorSetAllocator(usurper, OH_AI_TensorGetAllocator(tensor)));
    EXPECT(OH_AI_TensorGetAllocator(usurper) == OH_AI_TensorGetAllocator(tensor));
    FAILS(OH_AI_TensorSetAllocator(tensor, usurper), -3, "allocator");

    OH_AI_TensorSetShape(tensor, (int64_t[]){1, 2, 3}, 3);
    OH_AI_TensorSetDataType(tensor, OH_AI_DATATYPE_NUMBERTYPE_INT8);
    OH_AI_TensorSetFormat(tensor, OH_AI_FORMAT_NCW);
    EXPECT(OH_AI_TensorGetShape(tensor, &rank) == shape && rank == 3 && shape[2] == 3);
    EXPECT(OH_AI_TensorGetDataType(tensor) == 32 && OH_AI_TensorGetFormat(tensor) == 17);
    EXPECT(OH_AI_TensorGetElementNum(tensor) == 6 && !OH_AI_TensorGetShape(tensor, NULL));
    OH_AI_TensorDestroy(&tensor), OH_AI_TensorDestroy(&tensor), OH_AI_TensorDestroy(NULL);
    EXPECT(!tensor && !OH_AI_TensorGetShape(tensor, &rank) && !rank);

    tensor = OH_AI_TensorCreate("empty", FLOAT32, (int64_t[]){18}, 1, NULL, 0);
    EXPECT(!OH_AI_TensorGetData(tensor) && (own = OH_AI_TensorGetMutableData(tensor)) && !own[17]);
    free(own), OH_AI_TensorSetData(tensor, other), OH_AI_TensorDestroy(&tensor);

    EXPECT(!OH_AI_TensorCreate("", FLOAT32, NULL, 1, NULL, 0) && said("shape is null"));
    EXPECT(!OH_AI_TensorCreate("", FLOAT32, (int64_t[]){1}, 1, NULL, 4) && said("data is null"));
    EXPECT(!OH_AI_TensorCreate("", FLOAT32, (int64_t[]){1}, SIZE_MAX, NULL, 0) && said("entries"));
}

static OH_AI_ModelHandle built(const char *path) {
    OH_AI_ModelHandle model = OH_AI_ModelCreate();
    OK(OH_AI_ModelBuildFromFile(model, path, MINDIR, OH_AI_ContextCreate()));
    return model;
}

static Tensor weight(OH_AI_ModelHandle model, const char *name) {
    Tensors all = OH_AI_ModelGetWeights(model);
    Tensor found = NULL;
    for (size_t k = 0; k < all.handle_num; k++) {
        if (!strcmp(OH_AI_TensorGetName(all.handle_list[k]), name)) found = all.handle_list[k];
        OH_AI_TensorDestroy(&all.handle_list[k]);
    }
    free(all.handle_list);
    return found;
}

static void is_dense(OH_AI_ModelHandle model, int rows, const float *y) {
    const float *w = OH_AI_TensorGetData(weight(model, "w")),
                *b = OH_AI_TensorGetData(weight(model, "b"));
    for (int n = 0; n < 4 * rows; n++) {
        double sum = b[n % 4];
        for (int k = 0; k < 6; k++) sum += x[n / 4][k] * w[4 * k + n % 4];
        EXPECT(fabs(y[n] - (sum > 0 ? sum : 0)) < 1e-5);
    }
}

static char seen[200];
static Tensor brief;

static bool notes(const Tensors inputs, const Tensors outputs, const OH_AI_CallBackParam info) {
    sprintf(seen + strlen(seen), "%s %s %zu %zu %s;", info.node_name, info.node_type,
            inputs.handle_num, outputs.handle_num, OH_AI_TensorGetName(inputs.handle_list[1]));
    brief = outputs.handle_list[0];
    return true;
}

static bool overwrites(Tensors inputs, Tensors outputs, OH_AI_CallBackParam info) {
    *(float *)OH_AI_TensorGetMutableData(outputs.handle_list[0]) = inputs.handle_num;
    return info.node_name != NULL;
}

static bool stops(Tensors inputs, Tensors outputs, OH_AI_CallBackParam info) {
    return !inputs.handle_num && !outputs.handle_num && !info.node_name;
}

static void inference(void) {
    OH_AI_ModelHandle model = built("dense.ms");
    Tensors inputs = OH_AI_ModelGetInputs(model), outputs = {77, (Tensor *)8};
    Tensor input = inputs.handle_list[0];
    EXPECT(inputs.handle_num == 1 && input == OH_AI_ModelGetInputByTensorName(model, "x"));
    FAILS(OH_AI_ModelPredict(model, inputs, &outputs, NULL, NULL), -101, "no data");
    FAILS(OH_AI_ModelPredict(model, inputs, NULL, NULL, NULL), -2, "outputs is null");
    FAILS(OH_AI_ModelPredict(model, (Tensors){1, NULL}, &outputs, NULL, NULL), -2, "null");
    memcpy(OH_AI_TensorGetMutableData(input), x, OH_AI_TensorGetDataSize(input));
    OK(OH_AI_ModelPredict(model, inputs, &outputs, NULL, NULL));
    Tensor output = outputs.handle_list[0];
    EXPECT(outputs.handle_num == 1 && output == OH_AI_ModelGetOutputByTensorName(model, "y"));
    const float *y = OH_AI_TensorGetData(output);
    is_dense(model, 2, y);

    OK(OH_AI_ModelPredict(model, inputs, &outputs, notes, overwrites));
    SAME(seen, "product MatMulFusion 2 1 w;y AddFusion 2 1 b;");
    EXPECT(y[0] == 2 && !OH_AI_TensorGetData(brief));
    FAILS(OH_AI_ModelPredict(model, inputs, &outputs, stops, NULL), -1, "stopped");
    EXPECT(OH_AI_ModelGetInputs(model).handle_list == inputs.handle_list);
    EXPECT(OH_AI_ModelGetOutputs(model).handle_list == outputs.handle_list);

    FAILS(OH_AI_ModelResize(model, inputs, NULL, 1), -2, "shape_infos is null");
    FAILS(OH_AI_ModelResize(model, inputs, &(OH_AI_ShapeInfo){33, {0}}, 1), -600, "shape_num");
    OK(OH_AI_ModelResize(model, inputs, &(OH_AI_ShapeInfo){2, {3, 6}}, 1));
    float mine[12];
    OK(OH_AI_TensorSetUserData(input, x, sizeof x) ||
       OH_AI_TensorSetUserData(output, mine, sizeof mine));
    Tensor bias = OH_AI_TensorCreate("b", FLOAT32, (int64_t[]){4}, 1, x[2], 16);
    OK(OH_AI_ModelUpdateWeights(model, (Tensors){1, &bias}));
    EXPECT(!memcmp(OH_AI_TensorGetData(weight(model, "b")), x[2], 16));
    OK(OH_AI_ModelPredict(model, inputs, &outputs, NULL, NULL));
    is_dense(model, 3, mine);

    OH_AI_ModelHandle stale = model;
    FAILS(OH_AI_ModelPredict(bias, inputs, &outputs, NULL, NULL), -3, "not an OH_AI_ModelHandle");
    FAILS(OH_AI_ModelPredict(mine, inputs, &outputs, NULL, NULL), -2, "not a handle");
    FAILS(OH_AI_ModelUpdateWeights(model, (Tensors){1, &(Tensor){mine}}), -2, "not a handle");
    OH_AI_ModelDestroy(&model);
    EXPECT(!model && !OH_AI_ModelGetInputs(stale).handle_list && !OH_AI_TensorGetName(input));
    FAILS(OH_AI_RunStep(stale, NULL, NULL), -2, "destroyed");
    OH_AI_ModelDestroy(&stale);
}

static float first_output(OH_AI_ModelHandle model) {
    Tensors inputs = OH_AI_ModelGetInputs(model);
    for (size_t k = 0; k < inputs.handle_num; k++) {
        float *data = OH_AI_TensorGetMutableData(inputs.handle_list[k]);
        for (int n = OH_AI_TensorGetElementNum(inputs.handle_list[k]); n--;) data[n] = n % 5 / 4.0;
    }
    OK(OH_AI_RunStep(model, NULL, NULL));
    return *(const float *)OH_AI_TensorGetData(OH_AI_ModelGetOutputs(model).handle_list[0]);
}

static void training(void) {
    OH_AI_TrainCfgHandle config = OH_AI_TrainCfgCreate();
    OH_AI_TrainCfgSetOptimizationLevel(config, OH_AI_KAUTO);
    EXPECT(OH_AI_TrainCfgGetOptimizationLevel(config) == OH_AI_KAUTO);
    OH_AI_TrainCfgSetLossName(config, (const char *[]){"other", "loss_fct"}, 2);
    size_t size;
    char **names = OH_AI_TrainCfgGetLossName(config, &size), *data;
    EXPECT(size == 2), SAME(names[0], "other"), SAME(names[1], "loss_fct");
    free(names[0]), free(names[1]), free(names);

    OH_AI_ContextHandle context = OH_AI_ContextCreate();
    OH_AI_ModelHandle model = OH_AI_ModelCreate(), copy = OH_AI_ModelCreate();
    const char *path = "regression.ms";
    FAILS(OH_AI_TrainModelBuildFromFile(model, path, OH_AI_MODELTYPE_INVALID, context, config), -3,
          "4294967295");
    OK(OH_AI_TrainModelBuildFromFile(model, path, MINDIR, context, config));
    OH_AI_TrainCfgDestroy(&config), OH_AI_ContextDestroy(&context);
    EXPECT(!config && !context && OH_AI_ModelGetLearningRate(model) == 0.125f);
    Tensors evaluated = OH_AI_ModelGetOutputs(model);
    OK(OH_AI_ModelSetLearningRate(model, 0.05f) || OH_AI_ModelSetTrainMode(model, true));
    EXPECT(OH_AI_ModelGetLearningRate(model) == 0.05f && OH_AI_ModelGetTrainMode(model));
    const float *w = OH_AI_TensorGetData(weight(model, "w"));
    float old = *w, loss = first_output(model);
    EXPECT(*w != old && first_output(model) < loss);
    SAME(OH_AI_TensorGetName(evaluated.handle_list[0]), "y");

    OK(OH_AI_ExportModelBuffer(model, MINDIR, &data, &size, OH_AI_NO_QUANT, false, NULL, 0));
    FAILS(OH_AI_ModelBuild(copy, NULL, size, MINDIR, OH_AI_ContextCreate()), -2, "null");
    FAILS(OH_AI_ModelBuild(copy, data, size / 2, MINDIR, OH_AI_ContextCreate()), -1, "");
    OK(OH_AI_TrainModelBuild(copy, data, size, MINDIR, OH_AI_ContextCreate(), NULL));
    memset(data, 0xFF, size), free(data);
    OK(OH_AI_ModelSetTrainMode(copy, true));
    EXPECT(first_output(copy) == first_output(model));

    char *wanted[] = {"y", "absent"};
    FAILS(OH_AI_ExportModel(copy, MINDIR, "out.ms", OH_AI_NO_QUANT, true, wanted, 2), -1, "absent");
    FAILS(OH_AI_ExportModel(copy, MINDIR, "out.ms", OH_AI_NO_QUANT, true, NULL, 1), -2, "null");
    OK(OH_AI_ExportModel(copy, MINDIR, "out.ms", OH_AI_NO_QUANT, true, wanted, 1));
    OK(OH_AI_ModelSetTrainMode(model, false));
    EXPECT(first_output(built("out.ms")) == first_output(model));
    OK(OH_AI_ExportWeightsCollaborateWithMicro(model, MINDIR, "micro.bin", true, true, NULL, 0));
    OK(OH_AI_ModelSetupVirtualBatch(model, 2, 0.5f, -1));
    EXPECT(OH_AI_ModelGetLearningRate(model) == 0.5f);
    OH_AI_ModelDestroy(&model), OH_AI_ModelDestroy(&copy);
}

int main(int argc, char **argv) {
    EXPECT(argc > 1 && !chdir(argv[1]));
    if (argc > 2) {
        for (int k = 0; k < 6; k++) x[0][k] = 3e38f;
        OH_AI_ModelHandle model = built("dense.ms");
        Tensors inputs = OH_AI_ModelGetInputs(model), outputs;
        OH_AI_TensorSetData(inputs.handle_list[0], x);
        return OH_AI_ModelPredict(model, inputs, &outputs, NULL, NULL); /* overflows */
    }
    contexts(), tensors(), inference(), training();
}
