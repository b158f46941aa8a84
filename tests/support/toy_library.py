"""A further C library, with structs that are passed by value, callbacks and its own statuses."""

import sys
from enum import IntEnum

from aclops.sdk.header import Types
from aclops.sdk.library import Library

TEXT = """\
#include <stdbool.h>
#include <stddef.h>

STATUS_ENUM(ToyStatus);
HANDLE(Toy);
typedef struct {
    size_t count;
    double weight;
    char tag[4];
} ToyPair;
typedef bool (*ToyVisit)(const ToyPair pair, Toy toy);

Toy ToyCreate(const char *name);
const char *ToyName(const Toy toy, OUT size_t *length);
ToyPair ToyDoubled(Toy toy, const ToyPair pair);
float ToyVisited(ToyPair pair, ToyVisit visit);
ToyStatus ToyCheck(Toy toy);
void ToyRaise(void);
"""


class ToyStatus(IntEnum):
    TOY_OK = 0
    TOY_BAD = -2


def ToyCreate(name):
    return [name]


def ToyName(toy):
    return len(toy[0]), toy[0]


def ToyDoubled(toy, pair):
    return 2 * pair.count, 2 * pair.weight, pair.tag


def ToyVisited(pair, visit):
    return pair.weight * visit(pair, None)


def ToyCheck(toy):
    return ToyStatus.TOY_OK


def ToyRaise():
    raise KeyError("a bug")


LIBRARY = Library(__name__, sys.modules[__name__], ("toy",), (), status_of=lambda *_: -2)
LIBRARY.headers, LIBRARY.types = {"toy/toy.h": TEXT}, Types(TEXT)
