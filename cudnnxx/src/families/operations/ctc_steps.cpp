#include "families/operations/ctc_steps.hpp"

#include "base/layouts.hpp"
#include "generator/code.hpp"
#include "planner/sequence.hpp"

namespace cudnnxx::detail {

namespace {

/// A thread for each place of the labels. Copies the targets, cut to the ranges that cuDNN takes.
constexpr std::string_view cut_targets = R"(
int within(int x, int least, int most) { return x < least ? least : x > most ? most : x; }
extern "C" __global__ void run(const int* labels, const int* label_lengths, const int* input_lengths, int* cut_labels,
                               int* cut_label_lengths, int* cut_input_lengths,
                               long long steps, long long batch, long long classes, long long longest) {
  const long long i = 1LL * blockIdx.x * blockDim.x + threadIdx.x;
  if (i < batch * longest) cut_labels[i] = within(labels[i], 1, classes - 1);
  if (i >= batch) return;
  cut_label_lengths[i] = within(label_lengths[i], 0, longest);
  cut_input_lengths[i] = within(input_lengths[i], 1, steps);
})";

/// A block for each sample. Writes the results of those that have no label, no step, or a target out of range.
constexpr std::string_view finish_samples = R"(
template <class X, class F> X over_block(X x, F combine) {
  __shared__ X parts[block];
  __syncthreads();
  parts[threadIdx.x] = x;
  for (int half = block / 2; __syncthreads(), half > 0; half /= 2) {
    if (threadIdx.x < half) parts[threadIdx.x] = combine(parts[threadIdx.x], parts[threadIdx.x + half]);
  }
  return parts[0];
}
extern "C" __global__ void run(const T* x, const int* labels, const int* label_lengths, const int* input_lengths,
                               T* loss, T* dx, long long steps, long long batch, long long classes, long long longest) {
  const int sample = blockIdx.x, count = label_lengths[sample], length = input_lengths[sample];
  const auto plus = [](auto a, auto b) { return a + b; };

  // After a label length that is out of range, nobody knows where the labels start.
  bool is_bad = length < 0 || length > steps;
  long long end = 0;
  for (int i = threadIdx.x; i <= sample; i += block) {
    is_bad |= label_lengths[i] < 0 || label_lengths[i] > longest;
    end += label_lengths[i];
  }
  end = over_block(end, plus);
  is_bad = __syncthreads_or(is_bad);
  for (long long i = end - count + threadIdx.x; !is_bad && i < end; i += block) {
    is_bad = labels[i] < 1 || labels[i] >= classes;
  }
  is_bad = __syncthreads_or(is_bad);
  if (!is_bad && count > 0 && length > 0) return;

  // With no label, the one path is all blanks.
  const T rest = is_bad ? __uint_as_float(0x7fffffffU) : 0;
  T total = rest;
  for (long long step = 0; step < steps; ++step) {
    const long long row = (step * batch + sample) * classes;
    const bool counts = !is_bad && step < length;
    T largest = x[row], sum = 0;
    if (counts) {
      for (long long c = threadIdx.x; c < classes; c += block) largest = fmax(largest, x[row + c]);
      largest = over_block(largest, [](T a, T b) { return fmax(a, b); });
      for (long long c = threadIdx.x; c < classes; c += block) sum += exp(x[row + c] - largest);
      sum = over_block(sum, plus);
      total += log(sum) + (largest - x[row]);
    }
    for (long long c = threadIdx.x; dx != nullptr && c < classes; c += block) {
      dx[row + c] = counts ? exp(x[row + c] - largest) / sum - (c == 0) : rest;
    }
  }
  if (threadIdx.x == 0) loss[sample] = total;
})";

}  // namespace

SharedExecutable with_ctc_steps(const CtcLoss& ctc, const Target& target, SharedExecutable call) {
  const auto [steps, batch, classes, longest] = ctc.options;
  const std::vector sizes{steps, batch, classes, longest};
  const auto sequence = std::make_shared<Sequence>();
  const std::vector<Ref> given = Ref::to_slots(6);
  const auto ints = [&](std::int64_t count) { return sequence->temporary(count * sizeof(std::int32_t)); };
  const Ref labels = ints(batch * longest), label_lengths = ints(batch), input_lengths = ints(batch);

  sequence->add(generator::written_kernel(std::string{cut_targets}, batch * longest, sizes, target),
                {given[1], given[2], given[3], labels, label_lengths, input_lengths});
  sequence->add(std::move(call), {given[0], labels, label_lengths, input_lengths, given[4], given[5]});
  const std::string source = fmt::format("using T = {};\nconstexpr int block = {};{}", name_of(ctc.type),
                                         generator::block_size, finish_samples);
  sequence->add(generator::written_kernel(source, batch * generator::block_size, sizes, target), given);
  return sequence;
}

}  // namespace cudnnxx::detail
