// cuBLAS is column-major, and a row-major matrix is its own transpose to it. So c = a b is asked for as c' = b' a'.
#include <bit>

#include "base/check.hpp"
#include "base/types.hpp"
#include "device/calls.hpp"
#include "device/gpu/fastest.hpp"

namespace autograd::detail::gpu {
namespace {

using Operation = Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy>;
using MatrixLayout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;
using Preference = Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy>;

/// What cuBLAS recommends for Hopper, and more than earlier GPUs want.
constexpr std::uint64_t workspace_limit = std::uint64_t{32} << 20U;

/// How many of the heuristics' algorithms are timed.
constexpr int timed_algorithms = 8;

template <class Setter, class Handle, class Attribute, class Value>
void set(Setter setter, const Handle& handle, Attribute attribute, Value value) {
  check_cublas(setter(handle.get(), attribute, &value, sizeof(value)), "describing a product");
}

cudaDataType cuda_type(DType dtype) {
#define AUTOGRAD_ROW(dtype, name, stored, cudnn, cublas, nccl) cublas,
  constexpr std::array types{AUTOGRAD_TYPES(AUTOGRAD_ROW)};
#undef AUTOGRAD_ROW
  return types.at(static_cast<std::size_t>(dtype));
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
  if (problem.has_bias)
    set(cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
  // Only the forward pass lets the tensor cores keep their own short sums to the end.
  if (problem.format == MatmulCall::Float8::e4m3)
    set(cublasLtMatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_FAST_ACCUM, std::int8_t{1});
  return operation;
}

MatrixLayout describe_matrix(const MatmulCall::Problem& problem, cudaDataType type, const MatmulCall::Matrix& matrix,
                             std::int64_t rows, std::int64_t columns) {
  if (!matrix.column_major) std::swap(rows, columns);
  cublasLtMatrixLayout_t created = nullptr;
  check_cublas(cublasLtMatrixLayoutCreate(&created, type, rows, columns, matrix.leading), "describing a matrix");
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
      problem.widens ? CUBLASLT_REDUCTION_SCHEME_MASK : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  // The result and the workspace are whole allocations or parts of an arena, and so have the 256 bytes that are
  // assumed.
  for (const auto operand : {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES}) {
    set(cublasLtMatmulPreferenceSetAttribute, preference, operand, problem.alignment);
  }
  return preference;
}

/// The descriptors of one product.
class Product {
 public:
  Product(Context& context, const MatmulCall::Problem& p)
      : context_(context),
        problem_(p),
        operation_(describe_operation(p)),
        a_(describe_matrix(p,
                           !p.format                              ? cuda_type(p.dtype)
                           : p.format == MatmulCall::Float8::e4m3 ? CUDA_R_8F_E4M3
                                                                  : CUDA_R_8F_E5M2,
                           p.a, p.m, p.k)),
        b_(describe_matrix(p, p.format ? CUDA_R_8F_E4M3 : cuda_type(p.dtype), p.b, p.k, p.n)),
        c_(describe_matrix(p, cuda_type(p.widens ? float32 : p.dtype), p.c, p.m, p.n)) {}

  /// At most `count`, the most promising first.
  [[nodiscard]] std::vector<cublasLtMatmulHeuristicResult_t> algorithms(int count) const {
    // The heuristics read the alignment off the pointers, and later calls promise no more than this one.
    auto* const aligned = std::bit_cast<float*>(std::uintptr_t{16});
    point_to({.bias = aligned, .a_scale = aligned, .b_scale = aligned});
    std::vector<cublasLtMatmulHeuristicResult_t> found(count);
    const cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(context_.cublas(), operation_.get(), b_.get(), a_.get(), c_.get(), c_.get(),
                                       describe_limits(problem_).get(), count, found.data(), &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return {};
    check_cublas(status, "choosing a kernel");
    found.resize(count);
    std::erase_if(found, [](const auto& result) { return result.state != CUBLAS_STATUS_SUCCESS; });
    return found;
  }

  template <class Scale>
  void run(const MatmulCall& call, const cublasLtMatmulHeuristicResult_t& choice) const {
    const Scale one = 1;
    const Scale zero = 0;
    const auto workspace = context_.workspace(choice.workspaceSize);
    void* const c = call.c;
    point_to(call);
    check_cublas(
        cublasLtMatmul(context_.cublas(), operation_.get(), &one, call.b, b_.get(), call.a, a_.get(), &zero, c,
                       c_.get(), c, c_.get(), &choice.algo, workspace.data(), workspace.size(), context_.stream()),
        "launching a product");
  }

 private:
  /// The epilogue's operands are attributes of the descriptor.
  void point_to(const MatmulCall& call) const {
    const auto point = [&](cublasLtMatmulDescAttributes_t attribute, const void* pointer) {
      set(cublasLtMatmulDescSetAttribute, operation_, attribute, std::bit_cast<std::uintptr_t>(pointer));
    };
    if (problem_.has_bias) point(CUBLASLT_MATMUL_DESC_BIAS_POINTER, call.bias);
    if (!problem_.format) return;
    point(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, call.b_scale);
    point(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, call.a_scale);
  }

  Context& context_;
  MatmulCall::Problem problem_;
  Operation operation_;
  MatrixLayout a_;
  MatrixLayout b_;
  MatrixLayout c_;
};

/// A product writes all of its results and reads none, so its candidates can be timed on the operands of `call`.
Runner<MatmulCall> plan(Context& context, const MatmulCall& call) {
  const MatmulCall::Problem& p = call.problem;
  const bool timed = backends::cudnn.benchmark && !backends::cudnn.deterministic;
  const auto product = std::make_shared<const Product>(context, p);
  std::vector<Runner<MatmulCall>> candidates;
  for (const cublasLtMatmulHeuristicResult_t& choice : product->algorithms(timed ? timed_algorithms : 1)) {
    candidates.emplace_back([product, choice](const MatmulCall& each) {
      each.problem.dtype == float64 ? product->run<double>(each, choice) : product->run<float>(each, choice);
    });
  }
  require<Error>(!candidates.empty(), "matmul", "cuBLASLt has no {} kernel for {} products of ({}, {}) by ({}, {})",
                 p.dtype, p.batch, p.m, p.k, p.k, p.n);
  return candidates[fastest(context, candidates.size(), [&](std::size_t i) { candidates[i](call); })];
}

}  // namespace

template <>
void run_library(Device device, const MatmulCall& call) {
  require(call.problem.batch <= INT32_MAX, "matmul", "expected fewer than 2^31 matrices, got {}", call.problem.batch);
  Context& context = Context::of(device);
  context.use([&] { context.run_planned(call, [&] { return plan(context, call); }); });
}

}  // namespace autograd::detail::gpu
