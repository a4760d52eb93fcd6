// Every source is compiled with hidden symbols and this header first, so the library exports what the public headers
// declare and nothing else.
#pragma once

#pragma GCC visibility push(default)
#include "autograd/autograd.hpp"
#pragma GCC visibility pop
