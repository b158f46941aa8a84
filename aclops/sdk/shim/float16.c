/* Programs convert whole arrays with these, one element at a time. */
#include <string.h>

#include "shim.h"

#pragma GCC visibility push(default)
#include "acl/acl_base.h"
#pragma GCC visibility pop

#define REBIAS (127 - 15)

/* To the nearest, and ties to even. */
static uint32_t shift_rounded(uint32_t bits, int by) {
    return (bits + (1u << (by - 1)) - 1 + (bits >> by & 1)) >> by;
}

aclFloat16 aclFloatToFloat16(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint32_t sign = bits >> 16 & 0x8000, size = bits & 0x7fffffff;
    int exponent = (int)(size >> 23) - REBIAS;
    if (size > 0x7f800000) return sign | 0x7e00 | (size >> 13 & 0x3ff);
    if (exponent >= 31) return sign | 0x7c00;
    if (exponent > 0) return sign | shift_rounded(size - (REBIAS << 23), 13);
    return exponent < -10 ? sign
                          : sign | shift_rounded((size & 0x7fffff) | 0x800000, 14 - exponent);
}

float aclFloat16ToFloat(aclFloat16 value) {
    uint32_t exponent = value >> 10 & 31, fraction = value & 0x3ff;
    uint32_t bits = (exponent == 31 ? 255 : exponent + REBIAS) << 23 | fraction << 13;
    float size;
    memcpy(&size, &bits, sizeof size);
    if (!exponent) size = fraction * 0x1p-24f;
    return value & 0x8000 ? -size : size;
}
