#include <autograd/dlpack.hpp>

#include "helpers.hpp"

DEVICE_TEST_CASE("a tensor goes through DLPack with its memory, type and strides", "[dlpack]") {
  const ag::DType dtype =
      GENERATE(ag::boolean, ag::uint8, ag::int32, ag::int64, ag::float16, ag::bfloat16, ag::float32, ag::float64);
  Tensor whole = ag::randint(3, {4, 6}, {.device = device}).to(dtype);
  const Reals expected = reals(whole.t().narrow(0, 1, 3));
  DLManagedTensor* const managed = ag::to_dlpack(whole.t().narrow(0, 1, 3));
  CHECK(managed->dl_tensor.device.device_type == (device.is_cuda() ? kDLCUDA : kDLCPU));
  CHECK(managed->dl_tensor.dtype.bits == 8 * element_size(dtype));
  CHECK(Shape(managed->dl_tensor.strides, managed->dl_tensor.strides + 2) == Shape{1, 6});

  const Tensor taken = ag::from_dlpack(managed);
  CHECK(taken.dtype() == dtype);
  CHECK(taken.data_ptr() == whole[0][1].data_ptr());
  whole = {};
  const Tensor successor = ag::ones({4, 6}, {dtype, device});
  CHECK(successor[0][1].data_ptr() != taken.data_ptr());
  CHECK(reals(taken) == expected);
}

TEST_CASE("foreign memory is given back once, after its last view, and not at all if it is refused", "[dlpack]") {
  std::array<float, 7> memory{0, 1, 2, 3, 4, 5, 6};
  std::array<std::int64_t, 2> shape{2, 3};
  int returns = 0;
  DLManagedTensor managed{{memory.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), nullptr, sizeof(float)},
                          &returns,
                          [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  Tensor row = ag::from_dlpack(&managed)[1];
  CHECK(reals(row) == Reals{4, 5, 6});
  CHECK(returns == 0);
  row = {};
  CHECK(returns == 1);

  std::array<std::int64_t, 2> backwards{-3, 1};
  managed.dl_tensor.strides = backwards.data();
  CHECK_REFUSED(ag::from_dlpack(&managed), "expected a stride of at least 0");
  managed.dl_tensor.dtype = {kDLInt, 16, 1};
  CHECK_REFUSED(ag::from_dlpack(&managed), "no tensor has elements of code 0 with 16 bits");
  managed.dl_tensor.device.device_type = kDLOpenCL;
  CHECK_REFUSED(ag::from_dlpack(&managed), "expected memory of the CPU or of CUDA");
  CHECK(returns == 1);
}
