#include "acl_meta.h"

aclnnStatus aclnnInit(const char *configPath);
aclnnStatus aclnnFinalize(void);
