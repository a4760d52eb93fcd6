// What cudnnxx costs on the host over the raw calls.

#include <cudnnxx/convolution/plan.hpp>

#include "planned_convolution.hpp"

namespace bench {

namespace {

using Backend = cx::detail::Owner<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor>;

struct Attribute {
  cudnnBackendAttributeName_t name;
  cudnnBackendAttributeType_t type;
  const void* values;
  std::int64_t count = 1;
};

Backend create(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t raw = nullptr;
  cx::check(cudnnBackendCreateDescriptor(type, &raw), "creating a descriptor");
  return Backend{raw};
}

Backend make(cudnnBackendDescriptorType_t type, std::initializer_list<Attribute> attributes) {
  Backend descriptor = create(type);
  for (const Attribute& a : attributes)
    cx::check(cudnnBackendSetAttribute(descriptor.get(), a.name, a.type, a.count, a.values), "setting an attribute");
  cx::check(cudnnBackendFinalize(descriptor.get()), "finalising a descriptor");
  return descriptor;
}

/// A 1x1 convolution so small that the GPU keeps up with the host.
const ConvolutionSpec tiny{{"", 1, 16, 8, 8, 16, 1, 1, 0, 0, 1, 1}, cx::Direction::forward, Precision::fp16, true};

/// The heuristics' first engine for `tiny`, by hand through the backend API.
class RawPlan {
 public:
  explicit RawPlan(cudnnHandle_t handle) : handle_{handle} {
    constexpr auto nested = CUDNN_TYPE_BACKEND_DESCRIPTOR;
    constexpr auto compute = CUDNN_DATA_FLOAT;
    constexpr auto mode = CUDNN_CROSS_CORRELATION;
    constexpr auto heuristic_mode = CUDNN_HEUR_MODE_A;
    constexpr float alpha = 1;
    constexpr std::int64_t rank = 2;
    constexpr std::array<std::int64_t, 2> zeros{0, 0}, ones{1, 1};

    void* x = tensor(0, {1, 16, 8, 8}, {1024, 1, 128, 16});
    void* w = tensor(1, {16, 16, 1, 1}, {16, 1, 16, 16});
    void* y = tensor(2, {1, 16, 8, 8}, {1024, 1, 128, 16});
    void* convolution = keep(make(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
                                  {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, &compute},
                                   {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, &mode},
                                   {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, &rank},
                                   {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, zeros.data(), rank},
                                   {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, zeros.data(), rank},
                                   {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, ones.data(), rank},
                                   {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, ones.data(), rank}}));
    void* operation = keep(make(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                                {{CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, nested, &x},
                                 {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, nested, &w},
                                 {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, nested, &y},
                                 {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, &alpha},
                                 {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, nested, &convolution}}));
    void* graph = keep(
        make(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, {{CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, &handle},
                                                       {CUDNN_ATTR_OPERATIONGRAPH_OPS, nested, &operation}}));
    void* heuristics = keep(make(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
                                 {{CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, nested, &graph},
                                  {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, &heuristic_mode}}));
    void* engine = keep(create(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR));
    std::int64_t count = 0;
    cx::check(cudnnBackendGetAttribute(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS, nested, 1, &count, &engine),
              "listing engines");
    plan_ = keep(
        make(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, {{CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, &handle},
                                                       {CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, nested, &engine}}));
  }

  [[nodiscard]] static Backend bind(ConvolutionPointers p, void* workspace) {
    constexpr std::array<std::int64_t, 3> ids{0, 1, 2};
    const std::array pointers{p.x, p.w, p.y};
    return make(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
                {{CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids.data(), 3},
                 {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers.data(), 3},
                 {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, &workspace}});
  }

  void run(const Backend& pack) const {
    cx::check(cudnnBackendExecute(handle_, plan_, pack.get()), "running an engine");
  }

 private:
  void* keep(Backend descriptor) { return kept_.emplace_back(std::move(descriptor)).get(); }

  void* tensor(std::int64_t id, std::array<std::int64_t, 4> dims, std::array<std::int64_t, 4> strides) {
    constexpr auto type = CUDNN_DATA_HALF;
    constexpr std::int64_t alignment = 16;
    return keep(
        make(CUDNN_BACKEND_TENSOR_DESCRIPTOR, {{CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, &id},
                                               {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, &type},
                                               {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, dims.data(), 4},
                                               {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, strides.data(), 4},
                                               {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, &alignment}}));
  }

  cudnnHandle_t handle_;
  std::vector<Backend> kept_;
  cudnnBackendDescriptor_t plan_ = nullptr;
};

void add(const Context& context, std::string name, const Work& ours, const Work& baseline) {
  Row row{.name = std::move(name)};
  std::tie(row.ours, row.baseline) = time_on_host(ours, baseline, [&] {
    if (context.gpu != nullptr) context.gpu->stream.synchronize();
  });
  context.report.add(row);
}

void running(const Context& context) {
  const Gpu& gpu = *context.gpu;
  const PlannedConvolution planned = plan(gpu, tiny, tiny.type(), classic_numerics(tiny.precision));
  const RawPlan raw{gpu.handle.native()};
  ConvolutionData data{gpu, tiny, tiny.type()};
  std::array results{data.result(), data.result()};
  const std::array pointers{data.writing(results[0]), data.writing(results[1])};
  cx::Workspace workspace{planned.plan.workspace_size() + (1 << 20), gpu.stream};
  const Backend pack = RawPlan::bind(pointers[1], workspace.data());

  const Work ours = [&] { planned.run(pointers[0], workspace); };
  ours();
  raw.run(pack);
  gpu.require_close("overhead", results[0], results[1], 0x1p-10);
  add(context, "run a plan, same pointers", ours, [&] { raw.run(pack); });

  // cudnnxx asks CUDA about each 2 MiB region that it has not seen lately, so the worst case spans more than it
  // recalls.
  constexpr std::size_t region = 2 << 20;
  Array arena = gpu.random(tiny.type(), 1536 * region / sizeof(cx::half));
  for (const std::size_t sets : {8, 512}) {
    auto next = [&arena, sets, call = std::size_t{0}]() mutable {
      std::byte* const first = arena.bytes.data() + ++call % sets * 3 * region;
      return ConvolutionPointers{first, first + region, first + 2 * region};
    };
    add(
        context, sets == 8 ? "run a plan, changing pointers" : "run a plan, all operands in unseen memory",
        [&, next]() mutable { planned.run(next(), workspace); },
        [&, next]() mutable { raw.run(RawPlan::bind(next(), workspace.data())); });
  }

  const RawConvolution classic{gpu.handle.native(), tiny};
  const RawConvolution::Algorithm best = classic.find(pointers[1], workspace).at(0);
  add(context, "run a plan, against a classic call", ours, [&] { classic.run(best, pointers[1], workspace); });
}

}  // namespace

void overhead(const Context& context) {
  context.report.begin("overhead", "host time a call, against the raw backend API unless the name says otherwise");
  add(
      context, "make a tensor descriptor, against a classic one",
      [] { static_cast<void>(cx::TensorDescriptor<cx::half, cx::NHWC>{{256, 64, 56, 56}}); },
      [] { static_cast<void>(raw_tensor(CUDNN_DATA_HALF, true, std::array{256, 64, 56, 56})); });
  if (context.gpu != nullptr) running(context);
}

}  // namespace bench
