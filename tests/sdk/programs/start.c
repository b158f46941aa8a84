#include "acl/acl.h"

int main(void) {
    int status = aclInit(NULL);
    printf("%d %s\n", status, status ? aclGetRecentErrMsg() : aclrtGetSocName());
}
