// cuBLAS is column-major, and a row-major matrix is its own transpose to it. So c = a b is asked for as c' = b' a'.
#include "core/calls.hpp"
#include "core/check.hpp"
#include "gpu/typed.hpp"

namespace autograd::detail::gpu {
namespace {

using Operation = Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy>;
using MatrixLayout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;
using Preference = Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy>;

/// What cuBLAS recommends for Hopper, and more than earlier GPUs want.
constexpr std::uint64_t workspace_limit = std::uint64_t{32} << 20U;

template <class Setter, class Handle, class Attribute, class Value>
void set(Setter setter, const Handle& handle, Attribute attribute, Value value) {
  check_cublas(setter(handle.get(), attribute, &value, sizeof(value)), "describing a product");
}

cudaDataType cuda_type(DType dtype) {
  switch (dtype) {
    case float16: return CUDA_R_16F;
    case bfloat16: return CUDA_R_16BF;
    case float64: return CUDA_R_64F;
    default: return CUDA_R_32F;
  }
}

Operation describe_operation(const MatmulCall::Problem& problem) {
  cublasComputeType_t compute = problem.dtype == float64 ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
  if (problem.dtype == float32 && backends::cuda.matmul.allow_tf32) compute = CUBLAS_COMPUTE_32F_FAST_TF32;
  cublasLtMatmulDesc_t created = nullptr;
  check_cublas(cublasLtMatmulDescCreate(&created, compute, cuda_type(compute_type(problem.dtype))),
               "describing a product");
  Operation operation{created};
  const auto how = [](const MatmulCall::Matrix& matrix) { return matrix.column_major ? CUBLAS_OP_T : CUBLAS_OP_N; };
  set(cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_TRANSA, how(problem.b));
  set(cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_TRANSB, how(problem.a));
  return operation;
}

MatrixLayout describe_matrix(const MatmulCall::Problem& problem, const MatmulCall::Matrix& matrix, std::int64_t rows,
                             std::int64_t columns) {
  if (!matrix.column_major) std::swap(rows, columns);
  cublasLtMatrixLayout_t created = nullptr;
  check_cublas(cublasLtMatrixLayoutCreate(&created, cuda_type(problem.dtype), rows, columns, matrix.leading),
               "describing a matrix");
  MatrixLayout layout{created};
  set(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
      static_cast<std::int32_t>(problem.batch));
  set(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.batch_stride);
  return layout;
}

Preference describe_limits(const MatmulCall::Problem& problem) {
  cublasLtMatmulPreference_t created = nullptr;
  check_cublas(cublasLtMatmulPreferenceCreate(&created), "describing a product");
  Preference preference{created};
  set(cublasLtMatmulPreferenceSetAttribute, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_limit);
  // Split sums are not rounded to a half type on the way.
  set(cublasLtMatmulPreferenceSetAttribute, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
      CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  for (const auto operand : {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES}) {
    set(cublasLtMatmulPreferenceSetAttribute, preference, operand, problem.alignment);
  }
  return preference;
}

class Product {
 public:
  Product(Context& context, const MatmulCall::Problem& p)
      : context_(context),
        operation_(describe_operation(p)),
        a_(describe_matrix(p, p.a, p.m, p.k)),
        b_(describe_matrix(p, p.b, p.k, p.n)),
        c_(describe_matrix(p, {.leading = p.n, .batch_stride = p.m * p.n}, p.m, p.n)) {
    int found = 0;
    check_cublas(cublasLtMatmulAlgoGetHeuristic(context.cublas(), operation_.get(), b_.get(), a_.get(), c_.get(),
                                                c_.get(), describe_limits(p).get(), 1, &choice_, &found),
                 "choosing a kernel");
    require<Error>(found > 0, "matmul", "cuBLASLt has no {} kernel for {} products of ({}, {}) by ({}, {})", p.dtype,
                   p.batch, p.m, p.k, p.k, p.n);
  }

  template <class Scale>
  void run(const MatmulCall& call) const {
    const Scale one = 1;
    const Scale zero = 0;
    const auto workspace = context_.workspace(choice_.workspaceSize);
    check_cublas(cublasLtMatmul(context_.cublas(), operation_.get(), &one, call.b, b_.get(), call.a, a_.get(), &zero,
                                call.c, c_.get(), call.c, c_.get(), &choice_.algo, workspace.data(), workspace.size(),
                                context_.stream()),
                 "launching a product");
  }

 private:
  Context& context_;
  Operation operation_;
  MatrixLayout a_;
  MatrixLayout b_;
  MatrixLayout c_;
  cublasLtMatmulHeuristicResult_t choice_{};
};

}  // namespace

template <>
void run_library(Device device, const MatmulCall& call) {
  require(call.problem.batch <= INT32_MAX, "matmul", "expected fewer than 2^31 matrices, got {}", call.problem.batch);
  run_typed(device, call, [&]<class T>(Context& context, T) {
    return [product = std::make_shared<const Product>(context, call.problem)](const MatmulCall& operands) {
      product->run<cx::Scalar<T>>(operands);
    };
  });
}

}  // namespace autograd::detail::gpu
