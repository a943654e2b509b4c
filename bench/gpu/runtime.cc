// What the device and the runtime can do at best: copies, arithmetic, transfers and submission.

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "tensor/status_macros.h"

import weft.bench.gpu.session;
import weft.gles.copy;
import weft.gles.program;
import weft.gles.tensor;
import weft.iterate;
import weft.reference.compare;

namespace weft::bench::gpu {
namespace {

using Words = gles::Tensor<uint32_t>;

constexpr int64_t kMegabyte = 1 << 20;

absl::StatusOr<gles::Program> Compile(const Session& session, int group, std::string_view body) {
  return gles::Program::Compile(session.context(), absl::StrCat(R"(#version 310 es
layout(local_size_x = )",
                                                                group, R"() in;
layout(std430, binding = 0) readonly buffer A { vec4 a[]; };
layout(std430, binding = 1) writeonly buffer B { vec4 b[]; };
uniform uvec4 u;
void main() {
  uint group = gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
  uint self = gl_LocalInvocationID.x;
)",
                                                                body, "}"));
}

absl::Status Run(const gles::Program& program, const Words& from, const Words& to, int64_t groups,
                 uint32_t uniform) {
  const gles::Binding buffers[] = {gles::Reads(from.buffer()), gles::Writes(to.buffer())};
  return gles::Dispatch(from.context(), program, buffers, {&uniform, 1},
                        gles::Groups::Folded(groups));
}

absl::StatusOr<Tensor<uint32_t>> NoiseWords(int64_t bytes) {
  WEFT_ASSIGN_OR_RETURN(auto words, Tensor<uint32_t>::Create({bytes / 4}));
  for (int64_t i = 0; i < bytes / 4; ++i) words(i) = 0x3f800000 + Noise(i);
  return words;
}

// The best of several shapes of copy shader, beside weft's own.
absl::Status Copies(Session& session) {
  for (const int64_t megabytes : {8, 32, 128, 384}) {
    const std::string name = absl::StrCat("copy/", megabytes, "MB/");
    if (!session.Wants(name + "best") && !session.Wants(name + "weft")) continue;
    const int64_t bytes = megabytes * kMegabyte;
    if (bytes > session.context().limits().storage_block_bytes) continue;
    WEFT_ASSIGN_OR_RETURN(const auto host, NoiseWords(bytes));
    WEFT_ASSIGN_OR_RETURN(const Words from, gles::ToDevice(session.context(), host));
    WEFT_ASSIGN_OR_RETURN(Words to, Words::Create(session.context(), host.shape()));
    double best = 1e9;
    for (int group = 128; group <= session.context().limits().group_invocations; group *= 2) {
      for (const int each : {1, 4, 16}) {
        WEFT_ASSIGN_OR_RETURN(
            const gles::Program program,
            Compile(session, group, absl::StrCat("const uint kEach = ", each, R"(u;
  uint at = group * kEach * gl_WorkGroupSize.x + self;
  if (at >= u.x) return;
  vec4 held[kEach];
  for (uint i = 0u; i < kEach; ++i) held[i] = a[at + i * gl_WorkGroupSize.x];
  for (uint i = 0u; i < kEach; ++i) b[at + i * gl_WorkGroupSize.x] = held[i];)")));
        const auto copy = [&] {
          return Run(program, from, to, bytes / 16 / group / each, bytes / 16);
        };
        WEFT_ASSIGN_OR_RETURN(const double seconds, session.GpuSeconds(copy));
        best = std::min(best, seconds);
      }
    }
    session.Report(name + "best", {.bytes = 2 * bytes}, best);
    WEFT_RETURN_IF_ERROR(
        session.Time(name + "weft", {.bytes = 2 * bytes}, [&] { return gles::Copy(from, to); }));
  }
  return absl::OkStatus();
}

absl::Status Arithmetic(Session& session) {
  if (!session.Wants("peak/f32")) return absl::OkStatus();
  const int64_t groups = session.context().info().software ? 64 : 16384;
  constexpr int64_t kRounds = 256;
  std::string round;
  for (int i = 0; i < 32; ++i)
    absl::StrAppend(&round, "s[", i % 8, "] += s[", (i + 4) % 8, "] * x;\n");
  WEFT_ASSIGN_OR_RETURN(const gles::Program program, Compile(session, 128,
                                                             absl::StrCat(R"(
  vec4 x = a[self];
  vec4 s[8];
  for (uint i = 0u; i < 8u; ++i) s[i] = a[self + i];
  for (uint i = 0u; i < u.x; ++i) {)",
                                                                          round, R"(}
  b[group * 128u + self] = s[0] + s[1] + s[2] + s[3] + s[4] + s[5] + s[6] + s[7];)")));
  WEFT_ASSIGN_OR_RETURN(const Words from, Words::Create(session.context(), {1024}));
  WEFT_ASSIGN_OR_RETURN(const Words to, Words::Create(session.context(), {groups * 128 * 4}));
  return session.Time("peak/f32", {.operations = groups * 128 * kRounds * 32 * 8},
                      [&] { return Run(program, from, to, groups, kRounds); });
}

// Each is timed until the data has arrived. The mapped rows leave out the host's own copy.
absl::Status Transfers(Session& session) {
  if (!session.Wants("transfer/8MB")) return absl::OkStatus();
  const gles::Context& context = session.context();
  constexpr int64_t kBytes = 8 * kMegabyte;
  WEFT_ASSIGN_OR_RETURN(const auto host, NoiseWords(kBytes));
  WEFT_ASSIGN_OR_RETURN(auto back, Tensor<uint32_t>::Create(host.shape()));
  WEFT_ASSIGN_OR_RETURN(Words a, Words::Create(context, host.shape()));
  WEFT_ASSIGN_OR_RETURN(Words b, Words::Create(context, host.shape()));
  const auto copy = [&] { return gles::Copy(a, b); };
  WEFT_RETURN_IF_ERROR(session.Time("transfer/8MB/copy_before", {.bytes = 2 * kBytes}, copy));

  const auto time = [&](const char* name, Session::Call transfer) -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(const double seconds, session.HostSeconds(transfer, 10));
    session.Report(absl::StrCat("transfer/8MB/", name), {.bytes = kBytes}, seconds);
    return absl::OkStatus();
  };
  const auto finished = [&](const absl::Status& status) {
    return status.ok() ? context.Finish() : status;
  };
  WEFT_RETURN_IF_ERROR(time("map_write", [&] {
    const absl::Status mapped = a.MapWrite().status();
    return finished(mapped);
  }));
  WEFT_RETURN_IF_ERROR(time("map_read", [&] { return b.MapRead().status(); }));
  WEFT_RETURN_IF_ERROR(time("host_copy", [&] { return Copy(host, back); }));
  WEFT_RETURN_IF_ERROR(Fill(back, 0u));
  WEFT_RETURN_IF_ERROR(time("upload", [&] { return finished(gles::Upload(host, a)); }));
  WEFT_RETURN_IF_ERROR(copy());
  WEFT_RETURN_IF_ERROR(time("download", [&] { return gles::Download(b, back); }));
  WEFT_RETURN_IF_ERROR(Compare(back, host).status());
  return session.Time("transfer/8MB/copy_after", {.bytes = 2 * kBytes}, copy);
}

// The host's time, for work that depends on the last and so needs a barrier.
absl::Status Submission(Session& session) {
  if (!session.Wants("submit/dispatch") && !session.Wants("submit/copy")) return absl::OkStatus();
  WEFT_ASSIGN_OR_RETURN(const gles::Program program,
                        Compile(session, 64, "b[self] = a[self] + float(u.x);"));
  WEFT_ASSIGN_OR_RETURN(Words a, Words::Create(session.context(), {256}));
  WEFT_ASSIGN_OR_RETURN(Words b, Words::Create(session.context(), {256}));
  uint32_t turn = 0;
  const auto dispatch = [&] {
    return ++turn % 2 ? Run(program, a, b, 1, turn) : Run(program, b, a, 1, turn);
  };
  const auto copy = [&] { return ++turn % 2 ? gles::Copy(a, b) : gles::Copy(b, a); };
  WEFT_ASSIGN_OR_RETURN(double seconds, session.HostSeconds(dispatch, 200));
  session.Report("submit/dispatch", {}, seconds);
  WEFT_ASSIGN_OR_RETURN(seconds, session.HostSeconds(copy, 200));
  session.Report("submit/copy", {}, seconds);
  return session.Time("submit/dispatch/on_gpu", {}, dispatch);
}

const Suite kCopies("copy", Copies);
const Suite kArithmetic("peak", Arithmetic);
const Suite kTransfers("transfer", Transfers);
const Suite kSubmission("submit", Submission);

}  // namespace
}  // namespace weft::bench::gpu
