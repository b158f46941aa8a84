#include "acl_rt.h"

ENUM(aclmdlRICaptureMode);
ENUM(aclmdlRICaptureStatus);
HANDLE(aclmdlRI);
HANDLE(aclrtTaskGrp);

aclError aclmdlRICaptureBegin(aclrtStream stream, aclmdlRICaptureMode mode);
aclError aclmdlRICaptureEnd(aclrtStream stream, OUT aclmdlRI *graph);
aclError aclmdlRICaptureGetInfo(aclrtStream stream, OUT aclmdlRICaptureStatus *status, OUT aclmdlRI *graph);
aclError aclmdlRICaptureThreadExchangeMode(aclmdlRICaptureMode *mode);
aclError aclmdlRIExecuteAsync(aclmdlRI graph, aclrtStream stream);
aclError aclmdlRIDestroy(aclmdlRI graph);
aclError aclmdlRICaptureTaskGrpBegin(aclrtStream stream);
aclError aclmdlRICaptureTaskGrpEnd(aclrtStream stream, OUT aclrtTaskGrp *group);
aclError aclmdlRICaptureTaskUpdateBegin(aclrtStream stream, aclrtTaskGrp group);
aclError aclmdlRICaptureTaskUpdateEnd(aclrtStream stream);
