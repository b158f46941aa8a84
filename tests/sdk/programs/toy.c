#include <assert.h>
#include <string.h>

#include "acl/acl.h"
#include "toy/toy.h"

static bool visit(const ToyPair pair, Toy toy) { return pair.count == 3 && !toy; }

int main(void) {
    Toy toy = ToyCreate("naïve");
    size_t length;
    assert(!strcmp(ToyName(toy, &length), "naïve") && length == 5);
    ToyPair pair = {3, 0.25, "abc"}, doubled = ToyDoubled(toy, pair);
    assert(doubled.count == 6 && doubled.weight == 0.5 && !strcmp(doubled.tag, "abc"));
    assert(ToyVisited(pair, visit) == 0.25f);
    assert(ToyCheck(toy) == TOY_OK && ToyCheck(&pair) == TOY_BAD);
    assert(!ToyName(&pair, &length) && !ToyName(toy, NULL) && !ToyDoubled(&pair, pair).count);
    ToyRaise();
    assert(strstr(aclGetRecentErrMsg(), "ToyRaise: KeyError('a bug')"));
}
