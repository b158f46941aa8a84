/* Runs a .ms model, trains it on one batch, and exports it for inference.
 *
 *     train MODEL.ms STEPS TRAINED.ms INPUT...
 *
 * There is a file of raw data for each of the model's inputs, labels included.
 */
#include <stdio.h>
#include <stdlib.h>

#include "acl/acl.h" /* only for aclGetRecentErrMsg */
#include "mindspore/model.h"

#define CHECK(call) check((call), #call)

static void check(OH_AI_Status status, const char *call) {
    if (status == OH_AI_STATUS_SUCCESS) return;
    const char *reason = aclGetRecentErrMsg();
    fprintf(stderr, "%s gave %d: %s\n", call, status, reason ? reason : "");
    exit(1);
}

static void fill(OH_AI_TensorHandle input, const char *path) {
    size_t size = OH_AI_TensorGetDataSize(input);
    void *data = OH_AI_TensorGetMutableData(input);
    FILE *file = fopen(path, "rb");
    if (!data || !file || fread(data, 1, size, file) != size) {
        fprintf(stderr, "%s must have %zu bytes, for %s\n", path, size, OH_AI_TensorGetName(input));
        exit(1);
    }
    fclose(file);
}

/* The float32 values of all the tensors. */
static void print(OH_AI_TensorHandleArray tensors) {
    for (size_t k = 0; k < tensors.handle_num; k++) {
        OH_AI_TensorHandle tensor = tensors.handle_list[k];
        if (OH_AI_TensorGetDataType(tensor) != OH_AI_DATATYPE_NUMBERTYPE_FLOAT32) continue;
        const float *values = OH_AI_TensorGetData(tensor);
        for (int64_t n = OH_AI_TensorGetElementNum(tensor); n--;) printf(" %.9g", *values++);
    }
}

static void predict(OH_AI_ModelHandle model, const char *label) {
    OH_AI_TensorHandleArray outputs;
    CHECK(OH_AI_ModelSetTrainMode(model, false));
    CHECK(OH_AI_ModelPredict(model, OH_AI_ModelGetInputs(model), &outputs, NULL, NULL));
    printf("%s:", label);
    print(outputs);
    printf("\n");
}

int main(int argc, char **argv) {
    if (argc < 4) {
        fprintf(stderr, "usage: %s MODEL.ms STEPS TRAINED.ms INPUT...\n", argv[0]);
        return 2;
    }
    OH_AI_ContextHandle context = OH_AI_ContextCreate();
    OH_AI_ContextSetThreadNum(context, 2);
    OH_AI_ContextAddDeviceInfo(context, OH_AI_DeviceInfoCreate(OH_AI_DEVICETYPE_CPU));
    OH_AI_ModelHandle model = OH_AI_ModelCreate();
    CHECK(OH_AI_TrainModelBuildFromFile(model, argv[1], OH_AI_MODELTYPE_MINDIR, context,
                                        OH_AI_TrainCfgCreate()));

    OH_AI_TensorHandleArray inputs = OH_AI_ModelGetInputs(model);
    if (inputs.handle_num != (size_t)argc - 4) {
        fprintf(stderr, "the model has %zu inputs\n", inputs.handle_num);
        return 2;
    }
    for (size_t k = 0; k < inputs.handle_num; k++) fill(inputs.handle_list[k], argv[4 + k]);
    predict(model, "before");

    CHECK(OH_AI_ModelSetTrainMode(model, true));
    printf("losses:");
    for (int step = atoi(argv[2]); step > 0; step--) {
        CHECK(OH_AI_RunStep(model, NULL, NULL));
        print(OH_AI_ModelGetOutputs(model));
    }
    printf("\n");

    predict(model, "after");
    CHECK(OH_AI_ExportModel(model, OH_AI_MODELTYPE_MINDIR, argv[3], OH_AI_NO_QUANT, true, NULL, 0));
    OH_AI_ModelDestroy(&model); /* with its context and its tensors */
}
