module;

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

#include "tensor/status_macros.h"

module weft.tensor.info;

namespace weft {
namespace {

absl::Status CheckKnown(DataType type) {
  if (type != DataType::kUnknown) return absl::OkStatus();
  return absl::InvalidArgumentError("type is unknown; expected a data type");
}

absl::Status CheckFixedPoint(DataType type, int position) {
  const bool plain_integer = !IsFloat(type) && !IsQuantized(type);
  const int most = plain_integer ? SizeOf(type) * 8 - IsSigned(type) : 0;
  if (position >= 0 && position <= most) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the fixed-point position is ", position,
                                                 "; expected 0 to ", most, " for type ", type));
}

absl::Status CheckWidth(Format format, const Shape& shape) {
  const bool in_pairs = format == Format::kYuyv422 || format == Format::kUyvy422;
  if (!in_pairs || shape[0] % 2 == 0) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "shape is ", shape, "; expected an even width, as ", format, " stores pixels in pairs"));
}

}  // namespace

absl::Status TensorInfo::CheckElements() const {
  WEFT_RETURN_IF_ERROR(shape_.Validate());
  if (channels_ < 1 || channels_ > INT32_MAX) {
    return absl::InvalidArgumentError(
        absl::StrCat("channels is ", channels_, "; expected 1 to ", INT32_MAX));
  }
  if (channels_ > 1 && (shape_.rank() == kMaxRank || layout_ != Layout::kNchw)) {
    return absl::InvalidArgumentError(
        absl::StrCat("channels is ", channels_, " in a ", layout_, " tensor of shape ", shape_,
                     "; expected 1, as such a tensor has no axis to spare for them"));
  }
  WEFT_RETURN_IF_ERROR(CheckWidth(format_, shape_));
  return CheckFixedPoint(type_, fixed_point_position_);
}

absl::Status TensorInfo::LayOut() {
  WEFT_RETURN_IF_ERROR(CheckElements());
  const LayoutAxes axes = AxesOf(layout_);
  Coordinates before;
  Coordinates after;
  before[axes.x] = padding_.left;
  before[axes.y] = padding_.top;
  after[axes.x] = padding_.right;
  after[axes.y] = padding_.bottom;

  bool overflow = false;
  int64_t stride = element_size();
  for (int axis = 0; axis < kMaxRank; ++axis) {
    strides_[axis] = stride;
    int64_t extent = 0;
    overflow |= __builtin_add_overflow(before[axis], shape_[axis], &extent);
    overflow |= __builtin_add_overflow(extent, after[axis], &extent);
    overflow |= __builtin_mul_overflow(stride, extent, &stride);
  }
  if (overflow) {
    return absl::InvalidArgumentError(absl::StrCat("shape is ", shape_, " with padding ", padding_,
                                                   ", whose size in bytes overflows 64 bits"));
  }
  offset_ = shape_.empty() ? 0 : ByteOffset(before, strides_);
  total_size_ = shape_.empty() ? 0 : stride;
  return absl::OkStatus();
}

template <class Edit>
absl::Status TensorInfo::Resize(Edit edit) {
  if (!resizable_) {
    return absl::FailedPreconditionError(
        absl::StrCat("the tensor is not resizable, as its memory is already laid out: ", *this));
  }
  TensorInfo edited = *this;
  edit(edited);
  WEFT_RETURN_IF_ERROR(edited.LayOut());
  *this = std::move(edited);
  return absl::OkStatus();
}

absl::StatusOr<TensorInfo> TensorInfo::Create(const Shape& shape, DataType type, Layout layout) {
  WEFT_ASSIGN_OR_RETURN(TensorInfo info, Create(shape, 1, type));
  WEFT_RETURN_IF_ERROR(info.SetLayout(layout));
  return info;
}

absl::StatusOr<TensorInfo> TensorInfo::Create(const Shape& shape, int64_t channels, DataType type) {
  WEFT_RETURN_IF_ERROR(CheckKnown(type));
  TensorInfo info;
  info.type_ = type;
  info.channels_ = channels;
  WEFT_RETURN_IF_ERROR(info.SetShape(shape));
  return info;
}

absl::StatusOr<TensorInfo> TensorInfo::Create(const Shape& shape, Format format) {
  TensorInfo info;
  WEFT_RETURN_IF_ERROR(info.SetFormat(format));
  WEFT_RETURN_IF_ERROR(info.SetShape(shape));
  return info;
}

absl::StatusOr<TensorInfo> TensorInfo::CreateStrided(const Shape& shape, int64_t channels,
                                                     DataType type, const Strides& strides,
                                                     int64_t offset, int64_t total_size,
                                                     Layout layout) {
  WEFT_ASSIGN_OR_RETURN(TensorInfo info, Create(shape, channels, type));
  WEFT_RETURN_IF_ERROR(info.SetLayout(layout));
  for (int axis = 0; axis < shape.rank(); ++axis) info.strides_[axis] = strides[axis];
  info.offset_ = offset;
  info.total_size_ = total_size;
  info.resizable_ = false;

  const Geometry geometry = info.geometry();
  const int size = SizeOf(type);
  WEFT_RETURN_IF_ERROR(geometry.Validate("the tensor", size));
  if (!geometry.HasDistinctElements(size)) {
    return absl::InvalidArgumentError(absl::StrCat("strides is ", strides, " for shape ", shape,
                                                   "; expected elements that do not overlap"));
  }
  const ByteRange span = geometry.Span(size);
  if (offset % size != 0 || offset < -span.begin) {
    return absl::InvalidArgumentError(absl::StrCat("offset is ", offset,
                                                   "; expected a multiple of ", size,
                                                   " that is at least ", -span.begin));
  }
  if (total_size < offset || total_size - offset < span.end) {
    return absl::InvalidArgumentError(absl::StrCat("total_size is ", total_size,
                                                   "; expected room for ", span.end,
                                                   " bytes after offset ", offset));
  }
  return info;
}

Geometry TensorInfo::geometry() const {
  if (channels_ == 1) return {shape_, strides_, layout_};
  Geometry geometry{{channels_}, {SizeOf(type_)}, Layout::kNhwc};
  for (int axis = 0; axis + 1 < kMaxRank; ++axis) {
    if (axis < std::max(shape_.rank(), 1)) geometry.shape.Set(axis + 1, shape_[axis]);
    geometry.strides[axis + 1] = strides_[axis];
  }
  return geometry;
}

absl::StatusOr<bool> TensorInfo::ExtendPadding(const Padding& padding) {
  if ((padding.top | padding.right | padding.bottom | padding.left) < 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("padding is ", padding, "; expected no negative side"));
  }
  const Padding old = padding_;
  WEFT_RETURN_IF_ERROR(Resize([&](TensorInfo& info) {
    info.padding_ = {std::max(old.top, padding.top), std::max(old.right, padding.right),
                     std::max(old.bottom, padding.bottom), std::max(old.left, padding.left)};
  }));
  return padding_ != old;
}

absl::StatusOr<bool> TensorInfo::AutoPad() {
  constexpr int64_t kHalo = 4;
  constexpr int64_t kOverrun = 32;
  const LayoutAxes axes = AxesOf(layout_);
  Padding padding =
      Padding::Symmetric(shape_.rank() > axes.x ? kHalo : 0, shape_.rank() > axes.y ? kHalo : 0);
  if (shape_.rank() > axes.x) padding.right += kOverrun;
  return ExtendPadding(padding);
}

absl::Status TensorInfo::SetShape(const Shape& shape) {
  return Resize([&](TensorInfo& info) {
    info.shape_ = shape;
    info.valid_region_ = {{}, shape};
  });
}

absl::Status TensorInfo::SetDataType(DataType type) {
  WEFT_RETURN_IF_ERROR(CheckKnown(type));
  return Resize([&](TensorInfo& info) {
    info.type_ = type;
    info.format_ = Format::kUnknown;
  });
}

absl::Status TensorInfo::SetChannels(int64_t channels) {
  return Resize([&](TensorInfo& info) {
    info.channels_ = channels;
    info.format_ = Format::kUnknown;
  });
}

absl::Status TensorInfo::SetLayout(Layout layout) {
  return Resize([&](TensorInfo& info) { info.layout_ = layout; });
}

absl::Status TensorInfo::SetFormat(Format format) {
  const FormatTraits traits = TraitsOf(format);
  if (traits.planes != 1) {
    return absl::InvalidArgumentError(
        absl::StrCat("format is ", format, ", which has ", traits.planes, " planes; expected 1"));
  }
  WEFT_RETURN_IF_ERROR(CheckWidth(format, shape_));
  if (type_ == DataType::kUnknown) {
    WEFT_RETURN_IF_ERROR(Resize([&](TensorInfo& info) {
      info.type_ = traits.type;
      info.channels_ = traits.channels;
    }));
  } else if (type_ != traits.type || channels_ != traits.channels) {
    return absl::InvalidArgumentError(absl::StrCat("format is ", format, "; expected one with ",
                                                   channels_, " channels of ", type_));
  }
  format_ = format;
  return absl::OkStatus();
}

absl::Status TensorInfo::SetValidRegion(const Region& region) {
  if (!region.FitsIn(shape_)) {
    return absl::InvalidArgumentError(
        absl::StrCat("region is ", region, "; expected it to lie within shape ", shape_));
  }
  valid_region_ = region;
  return absl::OkStatus();
}

absl::Status TensorInfo::SetQuantization(Quantization quantization) {
  // Weights keep their channels on whichever axis suits the operator, so any count is taken.
  WEFT_RETURN_IF_ERROR(quantization.Validate("quantization", std::ssize(quantization.scales())));
  quantization_ = std::move(quantization);
  return absl::OkStatus();
}

absl::Status TensorInfo::SetFixedPointPosition(int position) {
  WEFT_RETURN_IF_ERROR(CheckFixedPoint(type_, position));
  fixed_point_position_ = position;
  return absl::OkStatus();
}

std::string ToString(const TensorInfo& info) {
  std::string text = absl::StrCat(info.data_type());
  if (info.channels() != 1) absl::StrAppend(&text, "x", info.channels());
  if (info.format() != Format::kUnknown) absl::StrAppend(&text, " (", info.format(), ")");
  absl::StrAppend(&text, " ", Geometry{info.shape(), info.strides(), info.layout()}, ", ",
                  info.total_size(), " bytes");
  if (info.offset() != 0) absl::StrAppend(&text, ", offset ", info.offset());
  if (!info.padding().empty()) absl::StrAppend(&text, ", padding ", info.padding());
  if (info.valid_region() != Region{{}, info.shape()}) {
    absl::StrAppend(&text, ", valid ", info.valid_region());
  }
  if (!info.quantization().empty()) absl::StrAppend(&text, ", ", info.quantization());
  if (info.fixed_point_position() != 0) {
    absl::StrAppend(&text, ", ", info.fixed_point_position(), " fraction bits");
  }
  return text;
}

}  // namespace weft
