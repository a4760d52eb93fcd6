// The passes of an RNN.

#include "families/operations/rnn.hpp"

#include "families/operations/dropout.hpp"

namespace cudnnxx::detail {

using namespace operations;  // NOLINT(google-build-using-namespace): the vocabulary of every family

namespace {

/// What the operands that depend on the GPU take, in bytes.
struct Bytes {
  std::size_t weights;
  std::size_t reserve;
  std::size_t dropout_state;
};

/// In the order in which the typed plans pass their operands. The dropout state follows the reserve,
/// and inference has neither.
enum : std::size_t { x, hx, cx, weights, y };
namespace forward {
enum : std::size_t { hy = y + 1, cy, reserve };
}
namespace backward {
enum : std::size_t { dy = y + 1, dhy, dcy, dx, dhx, dcx, dweights, reserve };
}

bool is_forward(RnnPass pass) { return pass == RnnPass::inference || pass == RnnPass::training; }

std::vector<Slot> slots_for(const Rnn& rnn, RnnPass pass, const Bytes& bytes) {
  const RnnSizes sizes = rnn.sizes();
  const Layout input = row(sizes.x, rnn.type);
  const Layout output = row(sizes.y, rnn.type);
  const Layout h = row(sizes.h, rnn.type);
  const Layout c = row(std::max<std::size_t>(sizes.c, 1), rnn.type);
  const Layout w = row(bytes.weights / size_of(rnn.type), rnn.type);
  constexpr Use write = Use::write;
  std::vector<Slot> slots{{"x", input}, {"hx", h}, {"cx", c}, {"weights", w}};
  if (is_forward(pass)) {
    slots.insert(slots.end(), {{"y", output, write}, {"hy", h, write}, {"cy", c, write}});
  } else {
    slots.insert(slots.end(), {{"y", output},
                               {"dy", output},
                               {"dhy", h},
                               {"dcy", c},
                               {"dx", input, write},
                               {"dhx", h, write},
                               {"dcx", c, write},
                               {"dweights", w, write}});
  }
  if (pass == RnnPass::inference) return slots;
  slots.push_back({"reserve", row(bytes.reserve), write});
  slots.push_back({"dropout_state", row(bytes.dropout_state), pass == RnnPass::training ? write : Use::read});
  return slots;
}

/// The room for a copy of the weights at the start of the workspace, or 0 if the pass needs none. The persistent
/// backward kernel for small batches reads up to 512 bytes from the start of each recurrent row, and ignores what lies
/// past its end. With few units, the biases after the last row are shorter than that.
std::size_t room_for_weights(const Rnn& rnn, RnnPass pass, const Bytes& bytes) {
  constexpr std::size_t reach = 512;
  const bool overreads = !is_forward(pass) && rnn.options.algorithm == RnnAlgorithm::persistent &&
                         size_of(rnn.type) == 2 && rnn.options.hidden_size < 64;
  return overreads ? (bytes.weights / reach + 2) * reach : 0;
}

/// One pass with one kind of arithmetic.
class RnnCall {
 public:
  RnnCall(cudnnHandle_t handle, const Rnn& rnn, RnnPass pass, cudnnMathType_t math, const Bytes& bytes)
      : rnn_{rnn},
        pass_{pass},
        math_{math},
        bytes_{bytes},
        room_{room_for_weights(rnn, pass, bytes)},
        native_{rnn, math, native_dropout(handle, pass == RnnPass::inference ? 0 : rnn.options.dropout)},
        input_{native_sequences(rnn, rnn.sequences.features)},
        output_{native_sequences(rnn, directions(rnn.options) * state_size(rnn.options))},
        h_{states(state_size(rnn.options))},
        c_{states(rnn.options.hidden_size)} {}

  cudnnStatus_t prepare(cudnnHandle_t handle, std::size_t* workspace) const {
    if (rnn_.options.algorithm == RnnAlgorithm::persistent_compiled) {
      // Compiled kernels belong to one descriptor, and dropout needs a new one for each run.
      if (drops()) throw NotSupported{"compiled kernels take no dropout"};
      check(cudnnBuildRNNDynamic(handle, native_, static_cast<int>(rnn_.sequences.batch)), "compiling an RNN");
    }
    std::size_t reserve = 0;
    const cudnnStatus_t status = cudnnGetRNNTempSpaceSizes(handle, native_, mode(), input_.get(), workspace, &reserve);
    *workspace += room_;
    return status;
  }

  cudnnStatus_t operator()(const Arguments& a) const {
    const auto run = [&](const NativeRnn& native) {
      return is_forward(pass_) ? run_forward(a, native) : run_backward(a, native);
    };
    if (!drops()) return run(native_);
    void* const state = a.data.back();
    if (state == nullptr) {
      throw InvalidArgument{rnn_.to_string() + ": dropout needs the operand dropout_state"};
    }
    return run({rnn_, math_, native_dropout(a.handle, rnn_.options.dropout, state, bytes_.dropout_state)});
  }

 private:
  [[nodiscard]] bool drops() const { return pass_ != RnnPass::inference && rnn_.options.dropout > 0; }

  [[nodiscard]] cudnnForwardMode_t mode() const {
    return pass_ == RnnPass::inference ? CUDNN_FWD_MODE_INFERENCE : CUDNN_FWD_MODE_TRAINING;
  }

  [[nodiscard]] std::shared_ptr<cudnnTensorStruct> states(std::int64_t size) const {
    return tensor_3d(rnn_.type, {rnn_.options.layers * directions(rnn_.options), rnn_.sequences.batch, size});
  }

  // cuDNN 9 takes the lengths from the sequences' descriptors, so the calls get no device copy of them.

  [[nodiscard]] cudnnStatus_t run_forward(const Arguments& a, const NativeRnn& native) const {
    const Pointers p = a.data;
    return cudnnRNNForward(a.handle, native, mode(), nullptr, input_.get(), p[x], output_.get(), p[y], h_.get(), p[hx],
                           p[forward::hy], c_.get(), p[cx], p[forward::cy], bytes_.weights, p[weights],
                           a.workspace_size, a.workspace, bytes_.reserve,
                           pass_ == RnnPass::training ? p[forward::reserve] : nullptr);
  }

  [[nodiscard]] cudnnStatus_t run_backward(const Arguments& a, const NativeRnn& native) const {
    using namespace backward;  // NOLINT(google-build-using-namespace): the slot names
    const Pointers p = a.data;
    const void* const readable_weights = room_ > 0 ? a.workspace : p[weights];
    if (room_ > 0) {
      copy(a.workspace, bytes_.weights, p[weights], bytes_.weights, 1, HandleView{a.handle}.stream());
    }
    void* const workspace = static_cast<std::byte*>(a.workspace) + room_;
    const std::size_t workspace_size = a.workspace_size - room_;
    const cudnnStatus_t status =
        cudnnRNNBackwardData_v8(a.handle, native, nullptr, output_.get(), p[y], p[dy], input_.get(), p[dx], h_.get(),
                                p[hx], p[dhy], p[dhx], c_.get(), p[cx], p[dcy], p[dcx], bytes_.weights,
                                readable_weights, workspace_size, workspace, bytes_.reserve, p[reserve]);
    if (status != CUDNN_STATUS_SUCCESS || p[dweights] == nullptr) return status;
    // cuDNN can only add to the gradient.
    if (pass_ == RnnPass::backward) zero(a, dweights, bytes_.weights);
    return cudnnRNNBackwardWeights_v8(a.handle, native, CUDNN_WGRAD_MODE_ADD, nullptr, input_.get(), p[x], h_.get(),
                                      p[hx], output_.get(), p[y], bytes_.weights, p[dweights], workspace_size,
                                      workspace, bytes_.reserve, p[reserve]);
  }

  Rnn rnn_;
  RnnPass pass_;
  cudnnMathType_t math_;
  Bytes bytes_;
  std::size_t room_;
  NativeRnn native_;
  std::shared_ptr<cudnnRNNDataStruct> input_;
  std::shared_ptr<cudnnRNNDataStruct> output_;
  std::shared_ptr<cudnnTensorStruct> h_;
  std::shared_ptr<cudnnTensorStruct> c_;
};

}  // namespace

SharedPlan Rnn::plan(HandleView handle, RnnPass pass, const Policy& policy) const {
  const DeviceGuard guard{Target::of(handle).device};
  const Bytes bytes{weights(handle).size * size_of(type), pass == RnnPass::inference ? 0 : reserve_size(handle),
                    dropout_state_size(handle)};
  std::vector<Kernel> kernels;
  for (const cudnnMathType_t math : math_types(type)) {
    const auto call = std::make_shared<const RnnCall>(handle.native(), *this, pass, math, bytes);
    const bool tf32 = type == CUDNN_DATA_FLOAT && math != CUDNN_FMA_MATH;
    kernels.push_back(
        {.name = tf32 ? "tf32" : "cudnn",
         .numerics = {.tensor_cores = math != CUDNN_FMA_MATH, .tf32 = tf32},
         .call = [call](const Arguments& a) { return (*call)(a); },
         .size_workspace = [call](const Arguments& a, std::size_t* size) { return call->prepare(a.handle, size); }});
  }
  constexpr std::array names{"inference", "training", "backward", "accumulating backward"};
  return operations::plan(handle,
                          {.description = fmt::format("{} {}", entry(names, pass), to_string()),
                           .slots = slots_for(*this, pass, bytes),
                           .kernels = std::move(kernels),
                           .view = nullptr,
                           .copies = std::nullopt},
                          policy);
}

}  // namespace cudnnxx::detail
