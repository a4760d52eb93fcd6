// One step of decoding for three sequences whose keys and values lie in pages, checked against float64 on the host.
#include <fmt/format.h>

#include <cmath>
#include <cudnnxx/cudnnxx.hpp>
#include <random>
#include <vector>

namespace cx = cudnnxx;

int main() {
  using T = cx::bfloat16;
  constexpr std::int64_t batch = 3, heads = 8, kv_heads = 2, size = 64, page = 16, pages = 4;
  cx::Stream stream;
  cx::Handle handle{stream};

  const auto queries = cx::tokens_first<T>({.batch = batch, .heads = heads, .length = 1, .head_size = size});
  const auto pool = cx::tokens_first<T>({.batch = 10, .heads = kv_heads, .length = page, .head_size = size});
  const cx::AttentionDescriptor<T, cx::AttentionFeatures{.paged = true}> attention{
      queries, pool, pool, cx::AttentionSequences<>{.count = batch, .max_queries = 1, .max_keys = pages * page}};
  const auto decode = cx::plan_inference(handle, attention);  // serves every later step too

  std::mt19937 engine;
  const auto random = [&](std::size_t count) {
    std::vector<T> values(count);
    for (T& value : values) value = std::uniform_real_distribution<float>{-2, 2}(engine);
    return values;
  };
  const auto q = random(queries.size()), k = random(pool.size()), v = random(pool.size());
  const std::vector<std::int32_t> table{7, 2, 9, 4, /**/ 7, 5, 0, 0, /**/ 3, 0, 0, 0};  // two share their first page
  const std::vector<std::int32_t> ones(batch, 1), lengths{61, 20, 5};

  const auto upload = [&]<class E>(const std::vector<E>& values) {
    return cx::DeviceBuffer<E>::from_host(values, stream);
  };
  const auto gpu_q = upload(q), gpu_k = upload(k), gpu_v = upload(v);
  const auto page_table = upload(table), q_lengths = upload(ones), kv_lengths = upload(lengths);
  cx::DeviceBuffer<T> y{attention.output().size(), stream};
  cx::Workspace workspace{decode.workspace_size(), stream};
  decode(handle,
         {.q = gpu_q,
          .k = gpu_k,
          .v = gpu_v,
          .q_lengths = q_lengths,
          .kv_lengths = kv_lengths,
          .y = y,
          .page_table = page_table},
         workspace);
  const std::vector<T> result = y.to_host();

  const auto wide = [](T value) -> double { return static_cast<float>(value); };
  double error = 0, norm = 0;
  for (std::int64_t row = 0; row < batch * heads; ++row) {
    const std::int64_t sequence = row / heads, kv_head = row % heads / (heads / kv_heads);
    std::vector<double> sum(size);
    double weights = 0;
    for (std::int64_t key = 0; key < lengths[sequence]; ++key) {
      const std::int64_t at = ((table[sequence * pages + key / page] * page + key % page) * kv_heads + kv_head) * size;
      double score = 0;
      for (int i = 0; i < size; ++i) score += wide(q[row * size + i]) * wide(k[at + i]);
      const double weight = std::exp(score * attention.scale());
      weights += weight;
      for (int i = 0; i < size; ++i) sum[i] += weight * wide(v[at + i]);
    }
    for (int i = 0; i < size; ++i) {
      error += std::pow(wide(result[row * size + i]) - sum[i] / weights, 2);
      norm += std::pow(sum[i] / weights, 2);
    }
  }
  error = std::sqrt(error / norm);
  fmt::print("{}\n  by {}\n  differs from float64 by {:.1e}\n", attention, decode, error);
  return error < 0x1p-7 ? 0 : 1;
}
