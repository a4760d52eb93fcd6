// A safetensors file is the length of a JSON header as 8 little-endian bytes, the header, and the tensors' bytes.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "autograd/dtype.hpp"

namespace autograd::detail::safetensors {

constexpr std::size_t length_bytes = 8;
constexpr std::size_t longest_header = 100'000'000;
constexpr const char* metadata_key = "__metadata__";

struct Type {
  DType dtype;
  std::string_view name;
  std::int64_t bytes;
};
constexpr std::array<Type, 8> types{{{boolean, "BOOL", 1},
                                     {uint8, "U8", 1},
                                     {int32, "I32", 4},
                                     {int64, "I64", 8},
                                     {float16, "F16", 2},
                                     {bfloat16, "BF16", 2},
                                     {float32, "F32", 4},
                                     {float64, "F64", 8}}};

struct Entry {
  std::string name;
  DType dtype{};
  std::vector<std::int64_t> shape{};
  std::int64_t begin = 0;  ///< Counted from `Contents::data_start`.
  std::int64_t end = 0;
};

struct Contents {
  std::vector<Entry> entries;  ///< In the order of their bytes, which they cover exactly.
  std::map<std::string, std::string, std::less<>> metadata;
  std::int64_t data_start = 0;
};

/// How many of a file's first bytes `parse` needs, given its first `length_bytes`.
std::int64_t head_bytes(std::string_view lead);

/// Checks the whole header against the size of the file. `head` has at least `head_bytes`, or is all of the file.
/// Throws Refusal.
Contents parse(std::string_view head, std::int64_t file_bytes);

}  // namespace autograd::detail::safetensors
