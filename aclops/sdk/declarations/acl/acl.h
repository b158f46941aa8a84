#include <stdio.h> /* programs count on it for printf */

#include "acl_mdl.h"
#include "acl_rt.h"

aclError aclInit(const char *configPath);
aclError aclFinalize(void);
