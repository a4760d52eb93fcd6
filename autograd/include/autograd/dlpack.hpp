/// @file
/// Tensors to and from other libraries, with no copy. It needs DLPack's header, so autograd.hpp leaves it out.
///
/// The GPU is waited for when a tensor changes hands and when it is given back, so neither side need know the other's
/// streams. While both use it, order their work through `cuda::current_stream`.
#pragma once

#include <dlpack/dlpack.h>

#include <memory>
#include <string>

#include "autograd/creation.hpp"
#include "autograd/error.hpp"

namespace autograd {
namespace detail {

inline DLDataType dlpack_type(DType dtype) {
  constexpr int bool_code = 6;  // kDLBool, which headers before 0.8 lack
  const int code = dtype == boolean           ? bool_code
                   : dtype == uint8           ? kDLUInt
                   : dtype == bfloat16        ? kDLBfloat
                   : is_floating_point(dtype) ? kDLFloat
                                              : kDLInt;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * element_size(dtype)), 1};
}

}  // namespace detail

/// Shares a tensor's memory, without its history, until the receiver calls the result's `deleter`.
[[nodiscard]] inline DLManagedTensor* to_dlpack(const Tensor& tensor) {
  struct Shared {
    Tensor values;
    Shape shape;
    Shape strides;
    DLManagedTensor managed{.dl_tensor = {.device = {kDLCPU, 0}}};
  };
  const Device device = tensor.device();
  void* const data = tensor.data_ptr();
  cuda::synchronize(device);
  auto* const shared = new Shared{tensor.detach(), tensor.shape(), tensor.strides()};
  shared->managed.dl_tensor = {data,
                               {device.is_cuda() ? kDLCUDA : kDLCPU, device.is_cuda() ? device.index() : 0},
                               static_cast<int>(tensor.dim()),
                               detail::dlpack_type(tensor.dtype()),
                               shared->shape.data(),
                               shared->strides.data(),
                               0};
  shared->managed.manager_ctx = shared;
  shared->managed.deleter = [](DLManagedTensor* managed) {
    const std::unique_ptr<Shared> owned{static_cast<Shared*>(managed->manager_ctx)};
    detail::wait_for_all_streams(owned->values.device());
  };
  return &shared->managed;
}

/// A tensor over the memory of `managed`, whose `deleter` is called when the last view of it is gone. If it throws
/// InvalidArgument, for a type or a device that tensors lack or a negative stride, `managed` is still the caller's.
[[nodiscard]] inline Tensor from_dlpack(DLManagedTensor* managed) {
  const DLTensor& given = managed->dl_tensor;
  const DLDeviceType place = given.device.device_type;
  if (place != kDLCPU && place != kDLCUDAHost && place != kDLCUDA) {
    throw InvalidArgument("from_dlpack: expected memory of the CPU or of CUDA, got device type " +
                          std::to_string(place));
  }
  FromBlobOptions options{.dtype = boolean,
                          .device = place == kDLCUDA ? Device::cuda(given.device.device_id) : Device::cpu()};
  for (DLDataType type = detail::dlpack_type(boolean);
       type.code != given.dtype.code || type.bits != given.dtype.bits || given.dtype.lanes != 1;
       type = detail::dlpack_type(options.dtype)) {
    if (options.dtype == float64) {
      throw InvalidArgument("from_dlpack: no tensor has elements of code " + std::to_string(given.dtype.code) +
                            " with " + std::to_string(given.dtype.bits) + " bits in " +
                            std::to_string(given.dtype.lanes) + " lanes");
    }
    options.dtype = static_cast<DType>(static_cast<int>(options.dtype) + 1);
  }
  if (given.strides != nullptr) options.strides = Shape(given.strides, given.strides + given.ndim);

  const auto taken = std::make_shared<DLManagedTensor*>();
  options.owner = std::shared_ptr<void>{nullptr, [taken, device = options.device](void* /*nothing*/) {
                                          if (*taken == nullptr || (*taken)->deleter == nullptr) return;
                                          detail::wait_for_all_streams(device);
                                          (*taken)->deleter(*taken);
                                        }};
  Tensor tensor = from_blob(static_cast<char*>(given.data) + given.byte_offset,
                            Shape(given.shape, given.shape + given.ndim), options);
  detail::wait_for_all_streams(options.device);
  *taken = managed;
  return tensor;
}

}  // namespace autograd
