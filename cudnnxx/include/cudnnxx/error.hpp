#pragma once

#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>

namespace cudnnxx {

/// The last parameter of whatever can throw. Leave it at its default, and errors point at your call.
using Location = std::source_location;

/// The base of every exception that cudnnxx throws. `what()` ends with the caller's file and line.
class Error : public std::runtime_error {
 public:
  // nvcc 13.0 crashes on inheriting this if `where` has a default.
  Error(std::string_view message, cudnnStatus_t status, Location where, cudaError_t cuda_status = cudaSuccess);

  /// The message without the location.
  [[nodiscard]] std::string_view message() const noexcept { return {what(), message_size_}; }
  /// cuDNN's status, or the one that fits best if cudnnxx or CUDA found the fault.
  [[nodiscard]] cudnnStatus_t status() const noexcept { return status_; }
  /// `cudaSuccess` unless a CUDA call failed.
  [[nodiscard]] cudaError_t cuda_status() const noexcept { return cuda_status_; }
  /// The call that failed, in your code.
  [[nodiscard]] Location where() const noexcept { return where_; }

 private:
  std::size_t message_size_;
  cudnnStatus_t status_;
  cudaError_t cuda_status_;
  Location where_;
};

/// The call is wrong: shapes that disagree, a short buffer, a misaligned pointer, the wrong device.
class InvalidArgument : public Error {
 public:
  using Error::Error;
  explicit InvalidArgument(std::string_view message, Location where = Location::current())
      : Error{message, CUDNN_STATUS_BAD_PARAM, where} {}
};

/// The call is valid, but cuDNN has no engine for it on this GPU under this policy.
class NotSupported : public Error {
 public:
  using Error::Error;
  explicit NotSupported(std::string_view message, Location where = Location::current())
      : Error{message, CUDNN_STATUS_NOT_SUPPORTED, where} {}
};

/// An allocation failed. The process can go on.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// A status as its name and number, also one that this cuDNN does not know.
[[nodiscard]] std::string to_string(cudnnStatus_t status);

namespace detail {

[[noreturn]] void raise(cudnnStatus_t status, std::string_view action, Location where = Location::current());
[[noreturn]] void raise(cudaError_t status, std::string_view action, Location where = Location::current());

/// Throws the `Error` that is being handled again, from `where`.
[[noreturn]] void rethrow_at(Location where);

/// Does a public function's work, with its errors pointing at the user's call. So nothing below passes a location on.
template <class Work>
auto at(Location where, const Work& work) {
  try {
    return work();
  } catch (const Error&) {
    rethrow_at(where);
  }
}

}  // namespace detail

/// Throws the matching `Error` unless a raw call succeeded. `action` says what was asked.
inline void check(cudnnStatus_t status, std::string_view action, Location where = Location::current()) {
  if (status != CUDNN_STATUS_SUCCESS) [[unlikely]] {
    detail::raise(status, action, where);
  }
}

/// The same for a call of the CUDA runtime.
inline void check(cudaError_t status, std::string_view action, Location where = Location::current()) {
  if (status != cudaSuccess) [[unlikely]] {
    detail::raise(status, action, where);
  }
}

}  // namespace cudnnxx
