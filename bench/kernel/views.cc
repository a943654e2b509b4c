// Image operators through each way in. An awkward view is timed against the same call on dense,
// interleaved tensors, and those against the nearest call that was tuned: planes of u8 or f32.

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "tensor/status_macros.h"

import weft.bench.harness;
import weft.bench.ways;
import weft.iterate;
import weft.reference.compare;

namespace weft::bench {
namespace {

using enum DataType;

// An image of one kind, and its memory.
struct Stored {
  static absl::StatusOr<Stored> Create(const ImageInfo& image, Kind kind) {
    WEFT_ASSIGN_OR_RETURN(TensorInfo info, RoomFor(image, kind));
    WEFT_ASSIGN_OR_RETURN(AnyTensor tensor, AnyTensor::Create(std::move(info)));
    WEFT_ASSIGN_OR_RETURN(const AnyView view, ImageIn<AnyView>(tensor, image.size, kind));
    return Stored{std::move(tensor), view};
  }

  int64_t bytes() const { return view.shape().element_count() * SizeOf(view.type()); }

  AnyTensor tensor;
  AnyView view;
};

struct Operation {
  std::string name;
  std::function<absl::StatusOr<ImageInfo>(const AnyView&)> result;
  std::function<absl::Status(const AnyView&, const AnyView&)> run;
  std::vector<DataType> types;
};

// Its output is one number, the sum of `figure` over the channels.
template <class Each>
Operation Statistic(std::string name, absl::StatusOr<std::vector<Each>> (*find)(const AnyView&),
                    auto figure, std::vector<DataType> types = Operator().types) {
  return {std::move(name), [](const AnyView&) { return ImageInfo{kF64, {1, 1}}; },
          [=](const AnyView& in, const AnyView& out) -> absl::Status {
            WEFT_ASSIGN_OR_RETURN(const std::vector<Each> channels, find(in));
            double& sum = *reinterpret_cast<double*>(out.bytes()) = 0;
            for (const Each& each : channels) sum += std::invoke(figure, each);
            return absl::OkStatus();
          },
          std::move(types)};
}

std::vector<Operation> Operations(Size size) {
  std::vector<Operation> operations = {
      Statistic("minmax", MinMax, &Extremes::maximum),
      Statistic("mean_deviation", MeanDeviation, &Moments::deviation),
      Statistic("histogram", Histogram,
                [](const ByteCounts& counts) { return static_cast<double>(counts[7]); }, {kU8})};
  for (const auto& [name, apply, types] : Operators(size.width, size.height)) {
    operations.push_back(
        {name, [apply](const AnyView& in) { return ResultOf(apply, in); },
         [apply](const AnyView& in, const AnyView& out) { return Run(apply, in, out); }, types});
  }
  return operations;
}

struct Call {
  static absl::StatusOr<Call> Create(const Operation& operation, const AnyView& values,
                                     DataType type, const Way& way) {
    WEFT_ASSIGN_OR_RETURN(Stored in,
                          Stored::Create({type, values.geometry().feature_shape()}, way.from));
    WEFT_RETURN_IF_ERROR(Copy(values, in.view));
    WEFT_ASSIGN_OR_RETURN(const ImageInfo result, operation.result(in.view));
    WEFT_ASSIGN_OR_RETURN(Stored out, Stored::Create(result, way.to));
    return Call{std::move(in), std::move(out)};
  }

  absl::StatusOr<Tensor<float>> Result() const {
    WEFT_ASSIGN_OR_RETURN(auto floats, Tensor<float>::Create(out.view.shape(), out.view.layout()));
    WEFT_RETURN_IF_ERROR(Copy(out.view, floats));
    return floats;
  }

  Stored in;
  Stored out;
};

absl::Status Row(Session& session, const Operation& operation, const AnyView& values, DataType type,
                 const Way& way) {
  const FeatureShape size = values.geometry().feature_shape();
  const std::string name = absl::StrCat(operation.name, "/", way.name, "/", type, "c",
                                        size.channels, "/", Size{size.width, size.height});
  if (!session.Wants(name)) return absl::OkStatus();
  const bool is_dense = way.from == Kind::kDense && way.to == Kind::kDense;
  const Way neighbour = is_dense ? Way{"tuned", Kind::kPlanar, Kind::kPlanar}
                                 : Way{"dense", Kind::kDense, Kind::kDense};
  const DataType neighbour_type = is_dense && type != kU8 ? kF32 : type;
  WEFT_ASSIGN_OR_RETURN(const Call ours, Call::Create(operation, values, type, way));
  WEFT_ASSIGN_OR_RETURN(const Call theirs,
                        Call::Create(operation, values, neighbour_type, neighbour));
  absl::Status status;
  const auto check = [&]() -> absl::Status {
    WEFT_RETURN_IF_ERROR(status);
    WEFT_ASSIGN_OR_RETURN(const Tensor<float> actual, ours.Result());
    WEFT_ASSIGN_OR_RETURN(const Tensor<float> expected, theirs.Result());
    // Only an integer beside a float may differ, by its rounding.
    return Compare(actual, expected, {.absolute = neighbour_type == type ? 0 : 0.51}).status();
  };
  session.Measure(
      {.name = name,
       .work = {.bytes = ours.in.bytes() + ours.out.bytes()},
       .weft = [&] { return operation.run(ours.in.view, ours.out.view); },
       .peers = {{neighbour.name, [&] { status = operation.run(theirs.in.view, theirs.out.view); },
                  check}}});
  return absl::OkStatus();
}

// Those that are worth a row for this type and number of channels.
std::vector<Way> Ways(DataType type, int64_t channels) {
  std::vector<Way> ways;
  if (type != kS16 && channels % 2 == 1) ways = AwkwardWays(channels);
  if (channels > 1 || SizeOf(type) == 2) ways.push_back({"dense", Kind::kDense, Kind::kDense});
  return ways;
}

absl::Status Views(Session& session) {
  for (const Size size : session.Sizes({{37, 29}, {701, 499}})) {
    for (int64_t channels = 1; channels <= 5; ++channels) {
      WEFT_ASSIGN_OR_RETURN(auto values,
                            Tensor<uint8_t>::Create({channels, size.width, size.height}, kNhwc));
      for (int64_t i = 0; i < values.shape().element_count(); ++i) {
        values.data()[i] = static_cast<uint8_t>(i * i / 7 % 251);
      }
      for (const Operation& operation : Operations(size)) {
        for (const DataType type : operation.types) {
          for (const Way& way : Ways(type, channels)) {
            WEFT_RETURN_IF_ERROR(Row(session, operation, values, type, way));
          }
        }
      }
    }
  }
  return absl::OkStatus();
}

const Suite kSuite("views", Views);

}  // namespace
}  // namespace weft::bench
