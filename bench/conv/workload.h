#ifndef WEFT_BENCH_CONV_WORKLOAD_H_
#define WEFT_BENCH_CONV_WORKLOAD_H_

// A sequence of convolutions with its data, in terms that weft and its peers can both be given.

#include <cstdint>
#include <vector>

namespace weft::bench {

enum class Gate : uint8_t { kNone, kRelu6, kHardSwish };

// Its pads are kernel / 2 * dilation all round.
struct ConvLayer {
  bool depthwise = false;
  int64_t outputs = 0;  // Channels.
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Gate gate = Gate::kRelu6;
  bool adds_input = false;  // The workload's.

  // Filled in by the suite. Whole numbers in an 8-bit workload.
  int64_t inputs = 0;
  int64_t output_width = 0;
  int64_t output_height = 0;
  std::vector<float> weights = {};  // In PyTorch's order.
  std::vector<float> bias = {};
  std::vector<float> scales = {};  // From sums to 8-bit outputs, for each channel.

  int64_t pad() const { return kernel / 2 * dilation; }
  int64_t depth() const { return depthwise ? 1 : inputs; }
};

// Layers that weft runs as one call.
using ConvBlock = std::vector<ConvLayer>;

// 8-bit values stand for 0 to 255, so saturation is their ReLU6. Their scales are powers of two,
// which makes float requantising exact and lets the outputs be compared bit for bit.
struct Workload {
  int64_t width;
  int64_t height;
  int64_t channels;
  std::vector<ConvBlock> blocks;
  bool planar = false;
  bool quantized = false;
  int64_t largest_weight = 127;
  std::vector<float> input = {};  // In the workload's layout.
};

}  // namespace weft::bench

#endif  // WEFT_BENCH_CONV_WORKLOAD_H_
