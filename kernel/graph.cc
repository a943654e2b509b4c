module;

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <span>
#include <string>
#include <string_view>

module weft.kernel.graph;

import weft.tensor.out_of_memory;

namespace weft::kernel {
namespace {

constexpr int64_t kMaxTableBytes = int64_t{1} << 28;
constexpr int64_t kMaxMapTerm = int64_t{1} << 30;
constexpr Interval kEverywhere{-kMaxMapTerm, kMaxMapTerm};

int64_t ExtentOf(const FeatureShape& size, int axis) {
  return axis == 0 ? size.width : size.height;
}

bool HasExtraAxes(const Shape& shape) { return shape[4] != 1 || shape[5] != 1; }

bool IsImage(const ArgumentSpec& spec) { return spec.kind <= ArgumentKind::kSamples; }

// The least i within [-kMaxMapTerm, kMaxMapTerm] for which map(i) >= position.
int64_t FirstReaching(const AxisMap& map, int64_t position) {
  if (map.scale == 0) return map(0) >= position ? -kMaxMapTerm : kMaxMapTerm;
  const AxisMap inverse{0, map.divisor, map.scale - 1 - map.offset, map.scale};
  return std::clamp(inverse(position), -kMaxMapTerm, kMaxMapTerm);
}

// The output positions along `axis` for which `operand` has something to read.
Interval DomainThrough(const Operand& operand, const ImageNode& image, int axis) {
  const AxisMap& map = operand.maps[axis];
  const Interval& source = image.domain[axis];
  if (source.empty()) return Interval::Empty();
  // A shift keeps the parent's pixels around a crop; other maps have no place for them.
  Interval domain = Interval::Below(map.extent);
  if (map.is_shift()) domain = source + Interval{0, map.extent - ExtentOf(image.size, axis)};
  if (map.scale == 0) domain = kEverywhere;
  if (operand.border.mode != BorderMode::kUndefined) return domain;
  const Interval& taps = operand.taps[axis];
  return Overlap(domain, {FirstReaching(map, source.first - taps.first),
                          FirstReaching(map, source.last - taps.last + 1) - 1});
}

// The longest run of `outputs` along `axis` for which `operand` reads only positions in `valid`, or
// its border's constant.
Interval ValidThrough(const Operand& operand, int axis, const Interval& domain,
                      const Interval& valid, const Interval& outputs) {
  Interval longest = Interval::Empty();
  int64_t start = outputs.first;
  int64_t next = kEverywhere.first;
  int64_t last_invalid = INT64_MIN;
  for (int64_t output = outputs.first; output <= outputs.last; ++output) {
    const Interval read = operand.maps[axis]({output, output}) + operand.taps[axis];
    for (next = std::max(next, read.first); next <= read.last; ++next) {
      const int64_t index = BorderIndex(operand.border.mode, next - domain.first, domain.size());
      const int64_t real = domain.first + index;
      if (index != kNoElement && !valid.Contains({real, real})) last_invalid = next;
    }
    if (last_invalid >= read.first) start = output + 1;
    if (output - start >= longest.size()) longest = {start, output};
  }
  return longest;
}

}  // namespace

void Graph::Reset(const Border& border, const FeatureShape& output_size, bool on_gpu) {
  images_.clear();
  valid_.clear();
  stages_.clear();
  operands_.clear();
  outputs_.clear();
  tables_.clear();
  if (!status_.ok()) status_ = absl::OkStatus();
  border_ = border;
  output_size_ = output_size;
  input_count_ = 0;
  on_gpu_ = on_gpu;
}

ImageId Graph::Fail(std::string_view message) {
  status_.Update(absl::InvalidArgumentError(message));
  return kNoImage;
}

bool Graph::CheckLargeSize(std::string_view what, FeatureShape size) {
  const auto [least, most] = std::minmax({size.width, size.height, size.channels, size.batches});
  if (least >= 0 && most <= kMaxImageExtent && size.width * size.channels <= kMaxMapTerm) {
    return status_.ok();
  }
  Fail(absl::StrCat(what, " is ", size, "; expected extents of 0 to ", kMaxImageExtent,
                    ", and at most ", kMaxMapTerm, " elements in a row"));
  return false;
}

// Member by member, since a copy of a whole struct stalls on one whose members were just written.
[[gnu::always_inline]] inline void Graph::AddImage(DataType type, const FeatureShape& size,
                                                   Interval columns, Interval rows, int32_t stage,
                                                   int32_t index) {
  ImageNode& image = images_.emplace_back();
  image.type = type;
  image.size = {size.width, size.height, size.channels, size.batches};
  image.domain[0] = {columns.first, columns.last};
  image.domain[1] = {rows.first, rows.last};
  image.stage = stage;
  image.index = index;
}

ImageId Graph::AddInput(DataType type, const Geometry& geometry, const Rect* valid) {
  const FeatureShape size = geometry.feature_shape();
  const Padding& margin = geometry.margin;
  if (HasExtraAxes(geometry.shape)) {
    return Fail(absl::StrCat("an input has shape ", geometry.shape, "; expected at most 4 axes"));
  }
  if (!CheckSize("an input", size)) return kNoImage;
  Box domain = {Interval{-margin.left, size.width - 1 + margin.right},
                Interval{-margin.top, size.height - 1 + margin.bottom}};
  if (!margin.empty() && !CheckSize("an input's parent", {domain[0].size(), domain[1].size()})) {
    return kNoImage;
  }
  if (valid != nullptr) {
    const Box part = {Interval{valid->x, valid->x + valid->width - 1},
                      Interval{valid->y, valid->y + valid->height - 1}};
    if (border_.mode == BorderMode::kUndefined) {
      domain = part;
    } else {
      valid_.resize(images_.size(), {kEverywhere, kEverywhere});
      valid_.push_back(part);
    }
  }
  AddImage(StorageType(type), size, domain[0], domain[1], -1, input_count_++);
  return static_cast<ImageId>(images_.size()) - 1;
}

Operand Graph::AddTable(const void* elements, size_t count, size_t element_size) {
  const size_t offset = tables_.size();
  const size_t bytes = count * element_size;
  if (bytes > kMaxTableBytes) {
    Fail(absl::StrCat("a table has ", bytes, " bytes; expected at most ", kMaxTableBytes));
    return {};
  }
  status_.Update(UnlessOutOfMemory("a table", [&] {
    tables_.resize(offset + __builtin_align_up(bytes, 16));
    return absl::OkStatus();
  }));
  if (!status_.ok()) return {};
  if (bytes != 0) std::memcpy(&tables_[offset], elements, bytes);
  return {.bits_or_size = static_cast<uint32_t>(count),
          .table_offset = static_cast<int64_t>(offset)};
}

[[gnu::always_inline]] inline void Graph::CheckOperand(int index, const ArgumentSpec& spec,
                                                       const FeatureShape& size, bool whole_pixels,
                                                       Operand& operand) {
  const auto refuse = [&](const auto... parts) __attribute__((cold, noinline)) {
    Fail(absl::StrCat("argument ", index + 1, " of kernel ", stages_.size() + 1, parts...));
  };
  const ImageNode& image = images_[operand.image];
  FeatureShape expected = size;
  if (whole_pixels) expected.channels = std::max(spec.channels, 1);
  FeatureShape seen = image.size;
  seen.width = spec.kind == ArgumentKind::kTaps ? operand.maps[0].extent : size.width;
  seen.height = spec.kind == ArgumentKind::kTaps ? operand.maps[1].extent : size.height;
  if (seen != expected) return refuse(" is ", seen, "; expected ", expected);
  if ((image.size.width == 0 || image.size.height == 0) && size.width != 0 && size.height != 0) {
    return refuse(" is ", image.size, "; expected pixels from which to compute ", size);
  }

  for (int axis = 0; axis < 2; ++axis) {
    const Interval& taps = operand.taps[axis];
    if (!Interval{-spec.radius[axis], spec.radius[axis]}.Contains(taps)) {
      return refuse(" is read at ", axis == 0 ? "dx" : "dy", " from ", taps.first, " to ",
                    taps.last, "; expected no tap outside the radius of ", spec.radius[axis]);
    }
    AxisMap& map = operand.maps[axis];
    if (map.is_shift() && map.offset == 0) continue;
    const Interval terms{0, kMaxMapTerm};
    if (!terms.Contains({map.scale, map.scale}) ||
        !terms.Contains({map.divisor - 1, map.divisor}) ||
        !Interval{-kMaxMapTerm, kMaxMapTerm}.Contains({map.offset, map.offset}) ||
        !Interval{-2 * kMaxImageExtent, 2 * kMaxImageExtent}.Contains(map({0, map.extent}))) {
      return refuse(" is mapped by (i * ", map.scale, " + ", map.offset, ") / ", map.divisor,
                    "; expected a scale from 0 and a divisor from 1, terms up to ", kMaxMapTerm,
                    ", and positions within ", 2 * kMaxImageExtent);
    }
    const int64_t common = std::gcd(map.scale, map.divisor);
    map = {map.extent, map.scale / common, AxisMap{0, 0, map.offset, common}(0),
           map.divisor / common, map.fixed};
  }
}

ImageId Graph::AddStage(const Code& code, std::span<const Operand> operands,
                        const FeatureShape* size, const HandWritten& hand_written) {
  const Analysis& analysis = code.analysis();
  if (!analysis.trace().status.ok()) status_.Update(analysis.trace().status);
  if (stages_.size() == kMaxStages) {
    Fail(absl::StrCat("the pipeline has more than ", kMaxStages, " kernels"));
  }
  if (!status_.ok()) return kNoImage;

  const int count = static_cast<int>(operands.size());
  std::array<uint32_t, kMaxArguments> uniforms;
  for (int index = 0; index < count; ++index) uniforms[index] = operands[index].bits_or_size;
  reaches_.resize(count);
  const int64_t cost = analysis.Measure(uniforms, reaches_);

  // The first image gives the channels and batches, and the first one read by taps gives the rest.
  FeatureShape result = size != nullptr ? *size : output_size_;
  for (int index = count - 1; index >= 0; --index) {
    if (!IsImage(code.arguments[index])) continue;
    result.channels = images_[operands[index].image].size.channels;
    result.batches = images_[operands[index].image].size.batches;
    if (code.arguments[index].kind != ArgumentKind::kTaps) continue;
    result.width = operands[index].maps[0].extent;
    result.height = operands[index].maps[1].extent;
  }
  if (!CheckSize("a kernel's output", result)) return kNoImage;

  const auto first_operand = static_cast<int32_t>(operands_.size());
  Box domain = {kEverywhere, kEverywhere};
  bool reads_pairs = code.paired_simd != nullptr && result.channels == 1;
  for (int index = 0; index < count; ++index) {
    const ArgumentSpec& spec = code.arguments[index];
    Operand& operand = operands_.emplace_back(operands[index]);
    operand.taps = reaches_[index].taps;
    if (IsImage(spec)) CheckOperand(index, spec, result, code.whole_pixels, operand);
    if (spec.kind == ArgumentKind::kTable && operand.bits_or_size < reaches_[index].least_size) {
      Fail(absl::StrCat("argument ", index + 1, " of kernel ", stages_.size() + 1, " has ",
                        operand.bits_or_size, " entries; expected at least ",
                        reaches_[index].least_size));
    }
    if (!status_.ok()) return kNoImage;
    if (spec.kind != ArgumentKind::kTaps) continue;
    reads_pairs &= operand.maps[0].scale == 2 && operand.maps[0].divisor == 1;
    for (int axis = 0; axis < 2; ++axis) {
      domain[axis] = Overlap(domain[axis], DomainThrough(operand, images_[operand.image], axis));
    }
  }
  for (int axis = 0; axis < 2; ++axis) {
    if (domain[axis].size() > kMaxMapTerm) domain[axis] = Interval::Below(ExtentOf(result, axis));
  }

  const auto first_output = static_cast<ImageId>(images_.size());
  for (int32_t which = 0; const OutputSpec& output : code.outputs) {
    if (code.whole_pixels) result.channels = std::max(output.channels, 1);
    AddImage(output.type, result, domain[0], domain[1], static_cast<int32_t>(stages_.size()),
             which++);
  }
  stages_.push_back({&code, hand_written, first_operand, first_output, cost, reads_pairs});
  if (!valid_.empty()) TrackValidity(stages_.back());
  return first_output;
}

void Graph::TrackValidity(const Stage& stage) {
  valid_.resize(stage.first_output, {kEverywhere, kEverywhere});
  Box part = images_[stage.first_output].domain;
  for (size_t slot = 0; const Operand& operand : operands(stage)) {
    const bool by_taps = stage.code->arguments[slot++].kind == ArgumentKind::kTaps;
    for (int axis = 0; axis < 2 && operand.image != kNoImage; ++axis) {
      const Interval& domain = images_[operand.image].domain[axis];
      const Interval& valid = valid_[operand.image][axis];
      if (valid.Contains(domain)) continue;
      // A sample may come from anywhere.
      part[axis] =
          by_taps ? ValidThrough(operand, axis, domain, valid, part[axis]) : Interval::Empty();
    }
  }
  valid_.resize(images_.size(), part);
}

void Graph::AddOutput(ImageId image, DataType type, const Geometry& geometry) {
  if (!status_.ok()) return;
  const ImageNode& node = images_[image];
  outputs_.push_back(image);
  if (StorageType(type) != node.type) {
    Fail(absl::StrCat("output ", outputs_.size(), " has type ", type, "; expected ", node.type));
  } else if (geometry.feature_shape() != node.size || HasExtraAxes(geometry.shape)) {
    Fail(absl::StrCat("output ", outputs_.size(), " has shape ", geometry.shape, " in ",
                      geometry.layout, "; expected ", node.size.In(geometry.layout), " (",
                      node.size, ")"));
  }
}

bool Graph::CanRunInPlace() const {
  for (const Stage& stage : stages_) {
    for (size_t index = 0; const Operand& operand : operands(stage)) {
      const ArgumentKind kind = stage.code->arguments[index++].kind;
      if (kind == ArgumentKind::kSamples) return false;
      if (kind == ArgumentKind::kTaps && !(ReadsInPlace(operand, 0) && ReadsInPlace(operand, 1)))
        return false;
    }
  }
  const int32_t writer = images_[outputs_[0]].stage;
  return writer >= 0 &&
         std::ranges::all_of(outputs_, [&](ImageId id) { return images_[id].stage == writer; });
}

std::string ArgumentName(std::string_view role, size_t index, size_t count) {
  return count == 1 ? absl::StrCat("the ", role) : absl::StrCat(role, " ", index + 1);
}

}  // namespace weft::kernel
