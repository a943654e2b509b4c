// Image operators, copies and statistics through each way in, on sizes that nothing was tuned on.
// Each row's neighbour is the `dense` one of its operator and type. The tests check their results.

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "tensor/status_macros.h"

import weft.bench.gpu.session;
import weft.bench.ways;
import weft.gles;

namespace weft::bench::gpu {
namespace {

absl::StatusOr<gles::AnyView> Make(const Session& session, const ImageInfo& image, Kind kind) {
  WEFT_ASSIGN_OR_RETURN(const TensorInfo info, RoomFor(image, kind));
  WEFT_ASSIGN_OR_RETURN(
      const gles::AnyView room,
      gles::AnyView::Temporary(session.context(), image.type, info.shape(), info.layout()));
  WEFT_RETURN_IF_ERROR(gles::Fill(room, 3));
  return ImageIn(room, image.size, kind);
}

int64_t BytesOf(const gles::AnyView& view) {
  return view.shape().element_count() * SizeOf(view.type());
}

absl::Status TimeWay(Session& session, const ImageInfo& image, const Way& way) {
  const auto [width, height, channels, batches] = image.size;
  const auto name = [&](const std::string& operation) {
    return absl::StrCat("views/", operation, "/", way.name, "/", image.type, "c", channels, "/",
                        width, "x", height);
  };
  const auto time = [&](const std::string& operation, auto result_of, auto run) -> absl::Status {
    if (!session.Wants(name(operation))) return absl::OkStatus();
    WEFT_ASSIGN_OR_RETURN(const gles::AnyView in, Make(session, image, way.from));
    WEFT_ASSIGN_OR_RETURN(const ImageInfo result, result_of(in));
    WEFT_ASSIGN_OR_RETURN(const gles::AnyView out, Make(session, result, way.to));
    WEFT_ASSIGN_OR_RETURN(const double seconds,
                          session.GpuSeconds([&] { return run(in, out); }, 0.002));
    session.Report(name(operation), {.bytes = BytesOf(in) + BytesOf(out)}, seconds);
    return absl::OkStatus();
  };
  for (const Operator& each : Operators(width, height)) {
    if (std::ranges::count(each.types, image.type) == 0) continue;
    WEFT_RETURN_IF_ERROR(time(
        each.name, [&](auto& in) { return ResultOf(each.apply, in); },
        [&](auto& in, auto& out) { return Run(each.apply, in, out); }));
  }
  const auto same = [&](auto&) -> absl::StatusOr<ImageInfo> { return image; };
  WEFT_RETURN_IF_ERROR(time("copy", same, gles::Copy));
  WEFT_RETURN_IF_ERROR(time("fill", same, [](auto& in, auto&) { return gles::Fill(in, 1); }));
  return time("minmax", same, [](auto& in, auto&) { return gles::MinMax(in).status(); });
}

absl::Status Views(Session& session) {
  for (const auto [width, height] : {std::pair{37, 29}, {2999, 1701}}) {
    for (const DataType type : {DataType::kU8, DataType::kU16, DataType::kF32}) {
      for (const int channels : {1, 3}) {
        std::vector<Way> ways = AwkwardWays(channels);
        ways.push_back({"dense", Kind::kDense, Kind::kDense});
        for (const Way& way : ways)
          WEFT_RETURN_IF_ERROR(TimeWay(session, {type, {width, height, channels}}, way));
      }
    }
  }
  return absl::OkStatus();
}

const Suite kSuite("views", Views);

}  // namespace
}  // namespace weft::bench::gpu
