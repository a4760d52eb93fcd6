#include "device.cuh"
#include "kernels/transform_images.hpp"

namespace kernels {
namespace {

constexpr int run_length = 8;

/// Walks the output's elements in order, so that only the first of a run costs divisions.
class Cursor {
 public:
  __device__ Cursor(const TransformImages& args, std::int64_t element)
      : args_(args), image_(element / args.image_elements()), window_(args.window(image_)) {
    const auto within = static_cast<int>(element - (image_ * args.image_elements()));
    const int position = within / args.channels;
    channel_ = within - (position * args.channels);
    y_ = position / args.rule.width;
    x_ = position - (y_ * args.rule.width);
    pixel_ = args.pixel(window_, y_, x_);
  }

  __device__ __forceinline__ float next() {
    if (channel_ == args_.channels) next_pixel();
    return args_.value(pixel_, channel_++);
  }

 private:
  __device__ __forceinline__ void next_pixel() {
    channel_ = 0;
    if (++x_ == args_.rule.width) {
      x_ = 0;
      if (++y_ == args_.rule.height) {
        y_ = 0;
        window_ = args_.window(++image_);
      }
    }
    pixel_ = args_.pixel(window_, y_, x_);
  }

  const TransformImages& args_;
  std::int64_t image_;
  TransformImages::Window window_;
  int y_;
  int x_;
  int channel_;
  const std::uint8_t* pixel_;
};

template <class T>
__global__ void __launch_bounds__(block_size) transform_images(const __grid_constant__ TransformImages args) {
  const std::int64_t total = args.count * args.image_elements();
  T* const output = static_cast<T*>(args.output);
  for (std::int64_t first = first_item() * run_length; first < total; first += item_step() * run_length) {
    Cursor cursor{args, first};
    if (first + run_length <= total) {
      Pack<float, run_length> values;
#pragma unroll
      for (float& lane : values.lanes) lane = cursor.next();
      store(output + first, values);
    } else {
      for (std::int64_t i = first; i < total; ++i) output[i] = convert<T>(cursor.next());
    }
  }
}

}  // namespace

void launch(const TransformImages& args, const Queue& queue) {
  const unsigned blocks = blocks_for(args.count * args.image_elements(), block_size * run_length);
  dispatch_real(args.type,
                [&]<class T>(T) { start("transform_images", transform_images<T>, blocks, block_size, queue, args); });
}

}  // namespace kernels
