#include "compile/program.hpp"

#include <map>

namespace autograd::detail {
namespace {

/// Gives each temporary a storage, taking over one of the same size whose last reader has already run.
void place_temporaries(Trace& trace) {
  std::vector<std::size_t> last_use(trace.buffers.size());
  for (std::size_t s = 0; s < trace.steps.size(); ++s) {
    for (const Trace::Value& value : trace.steps[s].inputs) last_use[value.buffer] = s;
    for (const Trace::Value& value : trace.steps[s].outputs) last_use[value.buffer] = s;
  }

  std::map<std::int64_t, std::vector<std::shared_ptr<Storage>>> unused;
  std::vector<std::vector<std::size_t>> ending(trace.steps.size());
  for (std::size_t s = 0; s < trace.steps.size(); ++s) {
    for (const Trace::Value& value : trace.steps[s].outputs) {
      Trace::Buffer& buffer = trace.buffers[value.buffer];
      if (buffer.storage != nullptr) continue;
      auto& candidates = unused[buffer.bytes];
      if (candidates.empty()) candidates.push_back(allocate(buffer.bytes, trace.device));
      buffer.storage = std::move(candidates.back());
      candidates.pop_back();
      ending[last_use[value.buffer]].push_back(value.buffer);
    }
    for (const std::size_t ended : ending[s])
      unused[trace.buffers[ended].bytes].push_back(trace.buffers[ended].storage);
  }
}

Tensors bind_values(const Trace& trace, const std::vector<Trace::Value>& values) {
  Tensors tensors;
  for (const Trace::Value& value : values)
    tensors.push_back(make_tensor(trace.buffers[value.buffer].storage, value.layout));
  return tensors;
}

}  // namespace

Program::Program(Trace trace) : device_(trace.device) {
  for (const Trace::Step& step : trace.steps) {
    for (const Trace::Value& value : step.outputs) {
      if (const auto& storage = trace.buffers[value.buffer].storage) written_.push_back(storage);
    }
  }
  place_temporaries(trace);
  for (const Trace::Step& step : trace.steps) {
    launches_.push_back({step.op, bind_values(trace, step.inputs), bind_values(trace, step.outputs)});
  }
}

void Program::launch_each() const {
  for (const Launch& launch : launches_) launch.op->run(launch.inputs, launch.outputs);
}

void Program::run() {
  for (const auto& storage : written_) ++storage->version;
  if (graph_ != nullptr) return graph_->launch();
  launch_each();
  if (device_.is_cuda()) graph_ = gpu::capture(device_, [this] { launch_each(); });
}

}  // namespace autograd::detail
