#include <array>

#include <cudnnxx/result.hpp>

#include "base/errors.hpp"
#include "base/installation.hpp"

namespace cudnnxx {

Error::Error(std::string_view message, cudnnStatus_t status, Location where, cudaError_t cuda_status)
    : std::runtime_error{fmt::format("{} (at {}:{})", message, where.file_name(), where.line())},
      message_size_{message.size()},
      status_{status},
      cuda_status_{cuda_status},
      where_{where} {}

std::string to_string(cudnnStatus_t status) {
  const int number = status;
  std::string_view name = cudnnGetErrorString(status);
  if (name.find("UNKNOWN") == std::string_view::npos) return fmt::format("{} ({})", name, number);
  // A newer cuDNN may add sub-statuses; their category still says what happened.
  name = cudnnGetErrorString(static_cast<cudnnStatus_t>(CUDNN_STATUS_CATEGORY(number)));
  if (number < 1000 || name.find("UNKNOWN") != std::string_view::npos) {
    return fmt::format("unknown cuDNN status ({})", number);
  }
  return fmt::format("a kind of {} ({})", name, number);
}

namespace detail {

void raise(cudnnStatus_t status, std::string_view action, Location where) {
  std::array<char, 2048> last_error{};
  cudnnGetLastErrorString(last_error.data(), last_error.size());
  std::string message = fmt::format("{}: {}", action, to_string(status));
  if (last_error[0] != '\0') message += fmt::format("; cuDNN says: {}", last_error.data());

  switch (status) {
    case CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED:
    case CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED: throw OutOfMemory{message, status, where};
    case CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH:
    case CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED:
    case CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE:
      throw Error{fmt::format("{}; {}", message, describe_installation()), status, where};
    default: break;
  }
  const int category = CUDNN_STATUS_CATEGORY(status);
  if (category == CUDNN_STATUS_BAD_PARAM) throw InvalidArgument{message, status, where};
  if (category == CUDNN_STATUS_NOT_SUPPORTED) throw NotSupported{message, status, where};
  throw Error{message, status, where};
}

void raise(cudaError_t status, std::string_view action, Location where) {
  cudaGetLastError();  // or the next launch check, perhaps the host program's, would report this error as its own
  const std::string message = fmt::format("{}: {} ({})", action, cudaGetErrorName(status), cudaGetErrorString(status));
  switch (status) {
    case cudaErrorMemoryAllocation:
      throw OutOfMemory{message, CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED, where, status};
    case cudaErrorInvalidValue:
    case cudaErrorInvalidDevice: throw InvalidArgument{message, CUDNN_STATUS_BAD_PARAM, where, status};
    default: throw Error{message, CUDNN_STATUS_EXECUTION_FAILED_CUDART, where, status};
  }
}

namespace {

template <class E>
E moved_to(const E& error, Location where) {
  return E{error.message(), error.status(), where, error.cuda_status()};
}

}  // namespace

void rethrow_at(Location where) {
  try {
    throw;
  } catch (const InvalidArgument& error) {
    throw moved_to(error, where);
  } catch (const NotSupported& error) {
    throw moved_to(error, where);
  } catch (const OutOfMemory& error) {
    throw moved_to(error, where);
  } catch (const Error& error) {
    throw moved_to(error, where);
  }
}

Failure Failure::current() noexcept {
  Failure failure{std::current_exception(), "an exception that is no std::exception", CUDNN_STATUS_INTERNAL_ERROR};
  try {
    throw;
  } catch (const Error& error) {
    failure.reason = error.what();
    failure.status = error.status();
  } catch (const std::exception& error) {
    failure.reason = error.what();
  } catch (...) {
    return failure;
  }
  return failure;
}

std::string bytes_to_string(std::size_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; value >= 1024; ++unit) value /= 1024;
  return fmt::format("{:.4g} {}", value, units[unit]);
}

}  // namespace detail

}  // namespace cudnnxx
