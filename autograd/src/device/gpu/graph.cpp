#include "device/gpu/context.hpp"

namespace autograd::detail::gpu {
namespace {

class CudaGraph final : public Graph {
 public:
  CudaGraph(Context& context, const std::function<void()>& body) : context_(context) {
    const auto graph = record(body);
    cudaGraphExec_t executable = nullptr;
    cx::check(cudaGraphInstantiate(&executable, graph.get()), "preparing a CUDA graph");
    executable_.reset(executable);
  }

  // The plans must outlive the last launch.
  ~CudaGraph() override {
    const auto lock = context_.lock();
    cudaStreamSynchronize(context_.main_stream());
    executable_.reset();
    retained_.clear();
  }

  void launch() override {
    context_.use(
        [this] { cx::check(cudaGraphLaunch(executable_.get(), context_.stream()), "launching a CUDA graph"); });
  }

 private:
  using Recording = Owned<cudaGraph_t, cudaGraphDestroy>;

  Recording record(const std::function<void()>& body) {
    // Relaxed mode lets other threads, and a workspace that grows, allocate meanwhile.
    cx::check(cudaStreamBeginCapture(context_.stream(), cudaStreamCaptureModeRelaxed), "starting a CUDA graph");
    context_.retain_into(&retained_);
    std::exception_ptr failure;
    try {
      body();
    } catch (...) {
      failure = std::current_exception();
    }
    context_.retain_into(nullptr);
    cudaGraph_t graph = nullptr;
    const cudaError_t status = cudaStreamEndCapture(context_.stream(), &graph);
    Recording recording{graph};
    if (failure) {
      cudaGetLastError();
      std::rethrow_exception(failure);
    }
    cx::check(status, "capturing a CUDA graph");
    return recording;
  }

  Context& context_;
  std::vector<std::shared_ptr<const void>> retained_;
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable_;
};

}  // namespace

std::unique_ptr<Graph> capture(Device device, const std::function<void()>& body) {
  Context& context = Context::of(device);
  std::unique_ptr<Graph> graph;
  context.use([&] {
    context.make_room();
    graph = std::make_unique<CudaGraph>(context, body);
  });
  return graph;
}

}  // namespace autograd::detail::gpu
