#include <cstdio>

#include "calve/common.h"

int main() { return std::puts(std::string(calve::version()).c_str()) < 0 ? 1 : 0; }
