// What every block of the manual may use without declaring it.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

/// Stands for an object that the reader has. The blocks are never linked.
template <class T>
T& given() {
  throw;
}
