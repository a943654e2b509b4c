module;

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "tensor/status_macros.h"

module weft.kernel.reference;

import weft.tensor.memory;

namespace weft::kernel {
namespace {

template <class Visitor>
void ForEachElement(const Box& box, int64_t channels, int64_t batches, Visitor visit) {
  for (int64_t batch = 0; batch < batches; ++batch) {
    for (int64_t y = box[1].first; y <= box[1].last; ++y) {
      for (int64_t x = box[0].first; x <= box[0].last; ++x) {
        for (int64_t channel = 0; channel < channels; ++channel) visit(x, y, channel, batch);
      }
    }
  }
}

// The positions in `domain` that stand in for those of `read`.
Interval StandIns(const Interval& read, const Interval& domain, BorderMode mode) {
  Interval all = Interval::Empty();
  for (int64_t position = read.first; position <= read.last; ++position) {
    if (int64_t real = position; Resolve(mode, domain, real)) all = Hull(all, {real, real});
  }
  return all;
}

// For each stage, the pixels on which the outputs depend. The domain of a stage that reads a
// parent-visible crop is the whole parent, which may be far larger.
std::vector<Box> NeededPixels(const Graph& graph) {
  std::vector<Box> needed(graph.stages().size(), {Interval::Empty(), Interval::Empty()});
  const auto need = [&](const ImageNode& image, const Box& box) {
    if (image.stage < 0 || box[0].empty() || box[1].empty()) return;
    for (const int axis : {0, 1}) {
      needed[image.stage][axis] = Hull(needed[image.stage][axis], box[axis]);
    }
  };
  for (const ImageId id : graph.outputs()) need(graph.images()[id], graph.images()[id].written());
  for (size_t index = needed.size(); index-- > 0;) {
    const Stage& stage = graph.stages()[index];
    if (needed[index][0].empty()) continue;
    for (size_t slot = 0; const Operand& operand : graph.operands(stage)) {
      const bool by_taps = stage.code->arguments[slot++].kind == ArgumentKind::kTaps;
      if (operand.image == kNoImage) continue;
      const ImageNode& image = graph.images()[operand.image];
      const auto along = [&](int axis) {
        return StandIns(operand.maps[axis](needed[index][axis]) + operand.taps[axis],
                        image.domain[axis], operand.border.mode);
      };
      need(image, by_taps ? Box{along(0), along(1)} : image.domain);
    }
  }
  return needed;
}

void RunStage(const Graph& graph, const Stage& stage, const Box& pixels,
              std::span<const Surface> surfaces) {
  const Code& code = *stage.code;
  const std::span<const Operand> operands = graph.operands(stage);
  std::vector<Uniform> uniforms;
  uniforms.reserve(operands.size());
  for (const Operand& operand : operands) uniforms.push_back(graph.uniform(operand));

  const ImageNode& first = graph.images()[stage.first_output];
  const auto unit = [&](int64_t x, int64_t y, int64_t channel, int64_t batch) {
    const auto read = [&](int slot, int64_t column, int64_t row, int pixel_channel) {
      const Operand& operand = operands[slot];
      if (code.arguments[slot].kind == ArgumentKind::kTaps) {
        column += operand.maps[0](x);
        row += operand.maps[1](y);
      }
      return ReadBordered(surfaces[operand.image], graph.images()[operand.image], operand.border,
                          column, row, channel + pixel_channel, batch);
    };
    std::array<uint32_t, size_t{kMaxOutputs} * kMaxPixelChannels> results;
    ScalarJob job{read, uniforms, {}, results.data()};
    std::ranges::copy(std::array{x, y, channel, batch, first.size.width, first.size.height},
                      job.coordinates.begin());
    code.scalar(job);

    const uint32_t* result = results.data();
    for (ImageId image = stage.first_output; const OutputSpec& output : code.outputs) {
      for (int which = 0; which < std::max(output.channels, 1); ++which) {
        std::memcpy(surfaces[image].At(x, y, channel + which, batch), result++,
                    SizeOf(output.type));
      }
      ++image;
    }
  };
  ForEachElement(pixels, code.whole_pixels ? 1 : first.size.channels, first.size.batches, unit);
}

}  // namespace

absl::Status ExecuteReference(const Graph& graph, std::span<const AnyView> inputs,
                              std::span<const AnyView> outputs) {
  WEFT_RETURN_IF_ERROR(CheckAliasing(graph, inputs, outputs).status());
  std::vector<AlignedBytes> memory;
  std::vector<Surface> surfaces;
  for (const ImageNode& image : graph.images()) {
    if (image.stage < 0) {
      surfaces.push_back(Surface::Of(inputs[image.index]));
    } else {
      WEFT_ASSIGN_OR_RETURN(memory.emplace_back(),
                            AlignedBytes::Allocate(Surface::BytesFor(image)));
      surfaces.push_back(Surface::Over(memory.back().data(), image, /*planar=*/false));
    }
  }
  for (size_t index = 0; const Box& pixels : NeededPixels(graph)) {
    RunStage(graph, graph.stages()[index++], pixels, surfaces);
  }

  for (size_t index = 0; const ImageId id : graph.outputs()) {
    const ImageNode& image = graph.images()[id];
    const Surface target = Surface::Of(outputs[index++]);
    ForEachElement(image.written(), image.size.channels, image.size.batches, [&](auto... at) {
      std::memmove(target.At(at...), surfaces[id].At(at...), SizeOf(image.type));
    });
  }
  return absl::OkStatus();
}

}  // namespace weft::kernel
