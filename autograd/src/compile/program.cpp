#include "compile/program.hpp"

#include <algorithm>
#include <chrono>

#include "ops/elementwise/fused.hpp"
#include "ops/training/collective.hpp"

namespace autograd::detail {
namespace {

using Storages = std::vector<std::shared_ptr<Storage>>;

std::function<void()> launcher(const Trace::Step& step, const Storages& storages) {
  const auto tensors = [&](const std::vector<Trace::Value>& values) {
    Tensors bound;
    for (const Trace::Value& value : values) bound.push_back(make_tensor(storages[value.buffer], value.layout));
    return bound;
  };
  return [op = step.op, inputs = tensors(step.inputs), outputs = tensors(step.outputs)] { op->run(inputs, outputs); };
}

void add_storages(std::vector<Storage*>& list, const Trace& trace, const std::vector<Trace::Value>& values) {
  for (const Trace::Value& value : values) {
    if (const auto& storage = trace.buffers[value.buffer].storage) list.push_back(storage.get());
  }
}

bool waits_for_host(const Trace::Step& step) {
  const auto* const collective = dynamic_cast<const Collective*>(step.op.get());
  return collective != nullptr && !collective->transport->is_capturable();
}

}  // namespace

Program::Program(Trace trace) : trace_(std::move(trace)) {
  Storages storages;
  for (const Trace::Buffer& buffer : trace_.buffers) storages.push_back(buffer.storage);
  Schedule order = schedule(trace_);
  plan_temporaries(order, storages);

  for (const Trace::Step& step : trace_.prologue) {
    Preparation& added = prologue_.emplace_back(Preparation{launcher(step, storages)});
    add_storages(added.sources, trace_, step.inputs);
    add_storages(added.results, trace_, step.outputs);
  }
  for (std::size_t s = 0; s < trace_.steps.size(); ++s) {
    const Trace::Step& step = trace_.steps[s];
    tasks_.push_back({std::string{step.op->name()}, launcher(step, storages), static_cast<std::size_t>(step.lane),
                      std::move(order.waits[s])});
    if (const auto* const fused = dynamic_cast<const Fused*>(step.op.get())) formulas_.push_back(fused->call());
    add_storages(written_, trace_, step.outputs);
  }
  is_capturable_ = trace_.device.is_cuda() && std::ranges::none_of(trace_.steps, waits_for_host);
}

void Program::plan_temporaries(const Schedule& order, Storages& storages) {
  constexpr std::int64_t smallest_host = 1 << 20;
  std::vector<Lifetime> lifetimes;
  std::vector<Lifetime> hosts;
  std::vector<std::size_t> buffers;
  std::vector<const Storage*> host_storages;
  std::vector<std::optional<std::size_t>> lifetime_of(storages.size());
  std::vector<bool> is_met(storages.size());
  const auto begin = [&](std::size_t buffer, std::size_t first, std::size_t last) {
    lifetime_of[buffer] = lifetimes.size();
    lifetimes.push_back({trace_.buffers[buffer].bytes, first, last});
    buffers.push_back(buffer);
  };
  for (const Trace::Step& step : trace_.prologue) {
    for (const Trace::Value& value : step.outputs) begin(value.buffer, 0, trace_.steps.size());
  }
  for (std::size_t s = 0; s < trace_.steps.size(); ++s) {
    trace_.steps[s].for_each_value([&](const Trace::Value& value) {
      const std::size_t b = value.buffer;
      const bool is_new = !is_met[b] && !lifetime_of[b];
      is_met[b] = true;
      if (is_new && storages[b] == nullptr) {
        begin(b, s, s);
      } else if (is_new && !trace_.steps[s].reads(b) && trace_.buffers[b].bytes >= smallest_host) {
        hosts.push_back({trace_.buffers[b].bytes, s});
        host_storages.push_back(storages[b].get());
      }
      if (lifetime_of[b]) lifetimes[*lifetime_of[b]].last = std::max(lifetimes[*lifetime_of[b]].last, order.ends[s]);
    });
  }

  const ArenaPlan plan = plan_arena(lifetimes, hosts);
  arena_bytes_ = plan.bytes;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    std::shared_ptr<Storage>& storage = storages[buffers[i]];
    if (storage == nullptr) storage = std::make_shared<Storage>(nullptr, lifetimes[i].bytes, trace_.device, nullptr);
    tenants_.push_back({storage, plan.hosts[i] ? host_storages[*plan.hosts[i]] : nullptr, plan.offsets[i]});
  }
}

void Program::place_in(Arena& arena) {
  std::byte* const start = arena.reserve(arena_bytes_, trace_.device);
  const bool has_moved = std::exchange(arena_, start) != start;
  if (has_moved) drop_graph();
  if (std::exchange(arena.last_user, serial_) == serial_ && !has_moved) return;
  for (Preparation& step : prologue_) step.seen.reset();
}

std::uint64_t Program::Preparation::changes() const {
  std::uint64_t sum = 0;
  for (const Storage* source : sources) sum += source->version;
  return sum;
}

void Program::prepare() {
  for (const auto& [storage, host, offset] : tenants_)
    storage->point_at((host != nullptr ? static_cast<std::byte*>(host->data()) : arena_) + offset);
  for (Preparation& step : prologue_) {
    if (step.seen == step.changes()) continue;
    step.launch();
    for (Storage* result : step.results) ++result->version;
  }
  // Where a step changes a source of the prologue, it keeps the result up to date too.
  for (Storage* storage : written_) ++storage->version;
  for (Preparation& step : prologue_) step.seen = step.changes();
}

void Program::run(bool may_capture) {
  prepare();
  if (graph_ != nullptr) return graph_->launch();
  if constexpr (gpu::is_built) {
    if (trace_.device.is_cuda()) {
      gpu::compiling_ahead(trace_.device, std::exchange(formulas_, {}),
                           [&] { gpu::run_in_turn(trace_.device, tasks_); });
      if (is_capturable_ && may_capture) {
        graph_ = gpu::capture(trace_.device, [this] { gpu::run_overlapped(trace_.device, tasks_); });
      }
      return;
    }
  }
  for (const gpu::Task& task : tasks_) task.launch();
}

std::vector<double> Program::run_timed() {
  prepare();
  if constexpr (gpu::is_built) {
    if (is_capturable_) return gpu::run_timed(trace_.device, tasks_);
  }
  std::vector<double> times;
  cuda::synchronize(trace_.device);
  for (const gpu::Task& task : tasks_) {
    const auto start = std::chrono::steady_clock::now();
    task.launch();
    cuda::synchronize(trace_.device);
    times.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  return times;
}

}  // namespace autograd::detail
