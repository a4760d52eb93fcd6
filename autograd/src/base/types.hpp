// The table of element types. A file takes the columns that it needs, so it needs no library that the others name.
#pragma once

// ROW(DType, PyTorch's name, the type in kernels/, in cudnnxx, in cuBLASLt, in NCCL), in the order of DType,
// which is that of promotion.
// clang-format off
#define AUTOGRAD_INTEGER_TYPES(ROW)                                                                \
  ROW(boolean,  "bool",     bool,         void,              CUDA_R_8U,   ncclUint8)              \
  ROW(uint8,    "uint8",    std::uint8_t, void,              CUDA_R_8U,   ncclUint8)              \
  ROW(int32,    "int32",    std::int32_t, void,              CUDA_R_32I,  ncclInt32)              \
  ROW(int64,    "int64",    std::int64_t, void,              CUDA_R_64I,  ncclInt64)
#define AUTOGRAD_REAL_TYPES(ROW)                                                                   \
  ROW(float16,  "float16",  Half,         cudnnxx::half,     CUDA_R_16F,  ncclFloat16)            \
  ROW(bfloat16, "bfloat16", BFloat16,     cudnnxx::bfloat16, CUDA_R_16BF, ncclBfloat16)           \
  ROW(float32,  "float32",  float,        float,             CUDA_R_32F,  ncclFloat32)            \
  ROW(float64,  "float64",  double,       double,            CUDA_R_64F,  ncclFloat64)
#define AUTOGRAD_TYPES(ROW) AUTOGRAD_INTEGER_TYPES(ROW) AUTOGRAD_REAL_TYPES(ROW)
// clang-format on
