// The public headers include fmt through this one.
#pragma once

// fmt 9 turns constexpr off for nvcc, and then does not compile as C++20.
#if defined(__NVCC__) && !defined(FMT_USE_CONSTEXPR)
#define FMT_USE_CONSTEXPR 1
#endif

#include <fmt/format.h>
#include <fmt/ranges.h>
