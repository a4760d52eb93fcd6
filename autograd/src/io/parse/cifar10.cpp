// A CIFAR-10 file has no header. Each record is a label and the red, green and blue planes of a 32x32 picture.
#include "io/parse/arrays.hpp"
#include "io/parse/refusal.hpp"

namespace autograd::detail {

StoredArray parse_cifar10(std::string_view file) {
  constexpr std::int64_t record = 1 + (3 * 32 * 32);
  const std::int64_t bytes = std::ssize(file);
  const auto is_label = [&](std::int64_t at) { return static_cast<std::uint8_t>(file[at]) < 10; };
  if (bytes == 0 || !is_label(0)) refuse_kind(file, "a binary file of CIFAR-10");
  expect(bytes % record == 0, "it is cut short, or not CIFAR-10: {} bytes are not whole records of {}", bytes, record);
  for (std::int64_t at = 0; at < bytes; at += record)
    expect(is_label(at), "record {} has a label above 9", at / record);
  return {.shape = {bytes / record, record}, .bytes = file};
}

}  // namespace autograd::detail
