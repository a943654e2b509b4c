// Contexts, programs and dispatches: barriers, limits, threads, other people's contexts and faults.

#include <malloc.h>

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "gles/entry_points.h"
#include "tests/status_matchers.h"

import weft.gles;
import weft.tensor;
import weft.tests.gles.spy;

namespace weft::gles {
namespace {

using ::testing::ElementsAre;
using Ints = Tensor<int32_t>;

constexpr char kAdd[] = R"(#version 310 es
layout(local_size_x = 4) in;
uniform ivec4 amount;
layout(std430, binding = 0) readonly buffer A { int a[]; };
layout(std430, binding = 1) writeonly buffer B { int b[]; };
void main() { b[gl_LocalInvocationIndex] = a[gl_LocalInvocationIndex] + amount.x; })";

absl::StatusOr<Ints> OneTwoThree(const Context& context) {
  const int32_t values[] = {1, 2, 3};
  return ToDevice(context, weft::View<const int32_t>(values, {3}));
}

absl::Status AddOne(const AnyView& from, const AnyView& to) {
  WEFT_ASSIGN_OR_RETURN(const Program program, Program::Compile(from.context(), kAdd));
  const Binding buffers[] = {Reads(from.buffer()), Writes(to.buffer())};
  const uint32_t amount[] = {1};
  return Dispatch(from.context(), program, buffers, amount, {});
}

absl::StatusOr<std::vector<int32_t>> Values(const AnyView& view) {
  std::vector<int32_t> values(3);
  WEFT_RETURN_IF_ERROR(Download(view, weft::View<int32_t>(values.data(), {3})));
  return values;
}

// Uploads (1, 2, 3), adds one, and reads the result.
absl::StatusOr<std::vector<int32_t>> RoundTrip(const Context& context) {
  WEFT_ASSIGN_OR_RETURN(const Ints source, OneTwoThree(context));
  WEFT_ASSIGN_OR_RETURN(Ints sum, Ints::Create(context, {3}));
  WEFT_RETURN_IF_ERROR(AddOne(source, sum));
  return Values(sum);
}

#define EXPECT_ROUND_TRIP(context) \
  EXPECT_THAT(RoundTrip(context).value_or(std::vector<int32_t>()), ElementsAre(2, 3, 4))

// A context of the application's, current while it lives.
class ApplicationContext {
 public:
  ApplicationContext() {
    // weft's own way to a display serves, for a context that it knows nothing of.
    const Context finder = Context::Create().value();
    EXPECT_OK(finder.Batch([&] {
      display_ = eglGetCurrentDisplay();
      return absl::OkStatus();
    }));
    const EGLint attributes[] = {EGL_CONTEXT_CLIENT_VERSION, 3, EGL_NONE};
    context_ = eglCreateContext(display_, EGL_NO_CONFIG_KHR, EGL_NO_CONTEXT, attributes);
    EXPECT_TRUE(eglMakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, context_));
  }
  ~ApplicationContext() {
    eglMakeCurrent(display_, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT);
    eglDestroyContext(display_, context_);
  }

  bool current() const { return eglGetCurrentContext() == context_; }

 private:
  EGLDisplay display_ = EGL_NO_DISPLAY;
  EGLContext context_ = EGL_NO_CONTEXT;
};

TEST(ContextTest, NamesItsRendererAndCompilesASourceOnce) {
  ASSERT_OK_AND_ASSIGN(const Context context, Context::Create());
  EXPECT_NE(context.renderer(), "");
  EXPECT_ROUND_TRIP(context);
  EXPECT_ROUND_TRIP(context);
  EXPECT_EQ(context.statistics().compiles, 1);
  EXPECT_ERROR(Context::Create({.device = 99}), "options.device is 99");
}

TEST(ContextTest, TwoContextsTakeTurnsAndKeepTheirTensorsApart) {
  ASSERT_OK_AND_ASSIGN(Ints a, OneTwoThree(Context::Create().value()));
  ASSERT_OK_AND_ASSIGN(Ints b, OneTwoThree(Context::Create().value()));
  for (Ints* tensor : {&a, &b, &a}) EXPECT_OK(AddOne(*tensor, *tensor));
  EXPECT_THAT(Values(a).value(), ElementsAre(3, 4, 5));
  EXPECT_THAT(Values(b).value(), ElementsAre(2, 3, 4));
  EXPECT_ERROR(AddOne(a, b), "buffer 1 is not of this context");
  EXPECT_ERROR(Copy(a, b), "another GLES context");
  EXPECT_ERROR(Dispatch(b.context(), Program::Compile(a.context(), kAdd).value(), {}, {}, {}),
               "not compiled for this context");
}

TEST(ContextTest, AMappingOutlivesItsTensorAndContext) {
  Spy spy;
  {
    const auto mapping = OneTwoThree(Context::Create({.driver = &spy.driver}).value())->MapRead();
    EXPECT_EQ((*mapping)(2), 3);
    EXPECT_EQ(mapping->info().shape(), Shape{3});
  }
  EXPECT_EQ(spy.objects(), 0);
}

TEST(ContextTest, PutsTheApplicationsContextBack) {
  ASSERT_OK_AND_ASSIGN(Context context, Context::Create());
  const ApplicationContext application;
  EXPECT_ROUND_TRIP(context);
  EXPECT_TRUE(application.current());
  std::thread([&] { EXPECT_ROUND_TRIP(context); }).join();
  EXPECT_ROUND_TRIP(context);
  context = {};
  EXPECT_TRUE(application.current());
}

TEST(ContextTest, AdoptsTheApplicationsContextAndRestoresItsBindings) {
  EXPECT_ERROR(Context::Adopt(), "no EGL context is current");
  const ApplicationContext application;
  const int32_t values[1024] = {1, 2, 3};
  GLuint name = 0;
  glGenBuffers(1, &name);
  glBindBuffer(GL_COPY_READ_BUFFER, name);
  glBufferData(GL_COPY_READ_BUFFER, sizeof(values), values, GL_DYNAMIC_COPY);
  glBindBufferRange(GL_SHADER_STORAGE_BUFFER, 1, name, 256, 64);
  {
    ASSERT_OK_AND_ASSIGN(const Context context, Context::Adopt());
    EXPECT_ROUND_TRIP(context);
    EXPECT_ERROR(Buffer::Wrap(context, 999), "gl_name is 999");
    ASSERT_OK_AND_ASSIGN(const Buffer buffer, Buffer::Wrap(context, name));
    const View<int32_t> wrapped(buffer, 0, Geometry::Dense({3}, 4));
    EXPECT_OK(AddOne(wrapped, wrapped));
    EXPECT_EQ(buffer.HandOver(GL_BUFFER_UPDATE_BARRIER_BIT).value(), name);
    std::thread([&] { EXPECT_ERROR(context.Finish(), "not current on this thread"); }).join();
  }
  const auto* mapped =
      static_cast<int32_t*>(glMapBufferRange(GL_COPY_READ_BUFFER, 0, 12, GL_MAP_READ_BIT));
  ASSERT_NE(mapped, nullptr);
  EXPECT_THAT(std::vector(mapped, mapped + 3), ElementsAre(2, 3, 4));
  GLint64 start = 0;
  GLint bound[3] = {};
  glGetInteger64i_v(GL_SHADER_STORAGE_BUFFER_START, 1, &start);
  glGetIntegeri_v(GL_SHADER_STORAGE_BUFFER_BINDING, 0, &bound[0]);
  glGetIntegeri_v(GL_SHADER_STORAGE_BUFFER_BINDING, 1, &bound[1]);
  glGetIntegerv(GL_CURRENT_PROGRAM, &bound[2]);
  EXPECT_EQ(start, 256);
  EXPECT_THAT(bound, ElementsAre(0, name, 0));
}

TEST(ThreadsTest, AThreadThatDispatchedHoldsTheContextUntilItReleases) {
  ASSERT_OK_AND_ASSIGN(const Context context, Context::Create());
  EXPECT_ROUND_TRIP(context);
  std::thread([&] { EXPECT_ERROR(RoundTrip(context), "current on another thread"); }).join();
  ASSERT_OK(context.Release());
  std::thread([&] { EXPECT_ROUND_TRIP(context); }).join();
  EXPECT_ROUND_TRIP(context);
}

TEST(ThreadsTest, AnyThreadNeedsNoRelease) {
  ASSERT_OK_AND_ASSIGN(const Context context, Context::Create({.any_thread = true}));
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 20; ++i) EXPECT_ROUND_TRIP(context);
    });
  }
}

TEST(ThreadsTest, AnotherThreadMayDestroyAnything) {
  Spy spy;
  ASSERT_OK_AND_ASSIGN(Context context, Context::Create({.driver = &spy.driver}));
  ASSERT_OK_AND_ASSIGN(Ints kept, OneTwoThree(context));
  ASSERT_OK_AND_ASSIGN(Ints dropped, OneTwoThree(context));
  ASSERT_OK(AddOne(kept, dropped));
  ASSERT_OK_AND_ASSIGN(auto mapping, kept.MapReadWrite());
  const int64_t before = spy.objects();
  std::thread([&] {
    mapping(0) = 7;
    mapping = {};
    dropped = {};
  }).join();
  EXPECT_EQ(spy.objects(), before);
  EXPECT_THAT(Values(kept).value(), ElementsAre(7, 2, 3));
  ASSERT_OK(TrimPools(context));
  EXPECT_EQ(spy.objects(), 3) << "the context, the program and the tensor";
  std::thread([&] { kept = {}, context = {}; }).join();
  EXPECT_ROUND_TRIP(Context::Create().value());
}

TEST(BarrierTest, OnlyTrueDependenciesGetOne) {
  Spy spy;
  ASSERT_OK_AND_ASSIGN(const Context context,
                       Context::Create({.transfers = Transfers::kDirect, .driver = &spy.driver}));
  Ints a = OneTwoThree(context).value();
  Ints b = OneTwoThree(context).value();
  Ints c = OneTwoThree(context).value();
  Ints d = OneTwoThree(context).value();
  const auto trace = [&](const auto& result) {
    EXPECT_OK(result);
    return spy.TakeTrace();
  };
  spy.TakeTrace();
  EXPECT_EQ(trace(AddOne(a, b)), "dispatch");
  EXPECT_EQ(trace(AddOne(a, c)), "dispatch") << "a read after a read";
  EXPECT_EQ(trace(AddOne(b, d)), "storage dispatch") << "a read after a write";
  EXPECT_EQ(trace(AddOne(c, a)), "dispatch") << "the last barrier covers these";
  EXPECT_EQ(trace(AddOne(c, b)), "storage dispatch") << "a write after a read";
  EXPECT_EQ(trace(AddOne(c, b)), "storage dispatch") << "a write after a write";
  EXPECT_EQ(trace(Values(b)), "update map");
  EXPECT_EQ(trace(Values(d)), "map");
  EXPECT_EQ(trace(b.buffer().HandOver(GL_VERTEX_ATTRIB_ARRAY_BARRIER_BIT)), "other");
  EXPECT_EQ(trace(AddOne(b, d)), "storage dispatch") << "other barriers do not serve shaders";
  EXPECT_EQ(trace(d.MapWrite()), "update map");
}

TEST(BarrierTest, StagingCopiesWaitForShadersAndNeverMapTheTensor) {
  Spy spy;
  ASSERT_OK_AND_ASSIGN(
      const Context context,
      Context::Create({.minimum = true, .transfers = Transfers::kStaged, .driver = &spy.driver}));
  Ints a = OneTwoThree(context).value();
  EXPECT_EQ(spy.TakeTrace(), "map copy");
  ASSERT_OK(AddOne(a, a));
  ASSERT_OK(AddOne(a, a));
  EXPECT_THAT(Values(a).value(), ElementsAre(3, 4, 5));
  EXPECT_EQ(spy.TakeTrace(), "dispatch storage dispatch update copy map");
  ASSERT_OK(AddOne(a, a));
  ASSERT_OK(a.MapWrite());
  EXPECT_EQ(spy.TakeTrace(), "storage dispatch map update copy");
}

TEST(MinimumModeTest, EnforcesTheGuaranteedLimits) {
  ASSERT_OK_AND_ASSIGN(const Context context, Context::Create({.minimum = true}));
  EXPECT_FALSE(context.HasExtension("GL_EXT_buffer_storage"));
  const auto compile = [&](int size, int binding, int shared_words, const char* head = "") {
    return Program::Compile(
        context, absl::StrCat("#version 310 es\n", head, "layout(local_size_x = ", size, ") in;\n",
                              "layout(std430, binding = ", binding, ") buffer B { int b[]; };\n",
                              "shared int s[", shared_words, "];\n",
                              "void main() { s[b[0]] = 1; barrier(); b[1] = s[b[2]]; }"));
  };
  ASSERT_OK_AND_ASSIGN(const Program program, compile(128, 0, 4096));
  EXPECT_ERROR(compile(129, 0, 1), "129 invocations in a group; the limit is 128");
  EXPECT_ERROR(compile(1, 4, 1), "5 storage bindings; the limit is 4");
  EXPECT_ERROR(compile(1, 0, 4100), "shared memory");
  EXPECT_ERROR(compile(1, 0, 1, "#extension GL_OES_gpu_shader5 : enable\n"), "#extension");
  EXPECT_ERROR(Buffer::Create(context, (1 << 27) + 1), "134217728 bytes");
  ASSERT_OK_AND_ASSIGN(const Buffer buffer, Buffer::Create(context, 16));
  const Binding buffers[] = {Writes(buffer)};
  EXPECT_ERROR(Dispatch(context, program, buffers, {}, {65536}), "65536 groups on axis 0");
  EXPECT_ERROR(Dispatch(context, program, {}, {}, {}), "0 buffers; expected 1 to 4");
}

TEST(ProgramCacheTest, SurvivesDamagedFiles) {
  const std::string folder = ::testing::TempDir() + "programs/of this run";
  std::filesystem::remove_all(folder);
  const auto compiles = [&] {
    const Context context = Context::Create({.program_cache = folder}).value();
    EXPECT_ROUND_TRIP(context);
    EXPECT_EQ(context.statistics().compiles + context.statistics().programs_from_disk, 1);
    return context.statistics().compiles;
  };
  EXPECT_EQ(compiles(), 1);
  ASSERT_EQ(compiles(), 0);
  const std::filesystem::path file = *std::filesystem::directory_iterator(folder);
  const auto size = static_cast<int64_t>(std::filesystem::file_size(file));
  for (const int64_t at : {int64_t{20}, size - 9}) {
    std::fstream(file, std::ios::in | std::ios::out | std::ios::binary).seekp(at) << "damage";
    EXPECT_EQ(compiles(), 1);
    EXPECT_EQ(compiles(), 0);
  }
  std::filesystem::resize_file(file, size / 2);
  EXPECT_EQ(compiles(), 1);

  Spy spy;
  spy.Fail("glProgramBinary", GL_INVALID_ENUM);
  EXPECT_ROUND_TRIP(Context::Create({.program_cache = folder, .driver = &spy.driver}).value());
  EXPECT_TRUE(spy.failed());
  EXPECT_ROUND_TRIP(Context::Create({.program_cache = "/dev/null/no"}).value());
}

TEST(SyncTest, FencesPassAndTimersMeasure) {
  ASSERT_OK_AND_ASSIGN(const Context context, Context::Create());
  ASSERT_OK_AND_ASSIGN(Ints a, OneTwoThree(context));
  ASSERT_OK_AND_ASSIGN(Timer timer, Timer::Create(context));
  EXPECT_ERROR(timer.Seconds(), "nothing has been measured");
  ASSERT_OK(timer.Measure([&] { return AddOne(a, a); }));
  ASSERT_OK_AND_ASSIGN(const Fence fence, Fence::Insert(context));
  EXPECT_OK(fence.Wait(10));
  EXPECT_TRUE(fence.Passed().value());
  EXPECT_GT(timer.Seconds().value(), 0);
  EXPECT_ERROR(timer.Measure([] { return absl::InternalError("mine"); }), "mine");
  EXPECT_ERROR(timer.Seconds(), "mine");
}

TEST(FaultTest, NoDriverOrAnOldOne) {
  Driver none;
  none.eglInitialize = [](EGLDisplay, EGLint*, EGLint*) -> EGLBoolean { return EGL_FALSE; };
  EXPECT_ERROR(Context::Create({.driver = &none}), "UNAVAILABLE: no OpenGL ES 3.1 driver");

  Spy spy;
  spy.driver.glGetString = [](GLenum) { return reinterpret_cast<const GLubyte*>("OpenGL ES 3.0"); };
  EXPECT_ERROR(Context::Create({.driver = &spy.driver}), "offers \"OpenGL ES 3.0\"");
  EXPECT_EQ(spy.objects(), 0);
}

TEST(FaultTest, ADriverWithoutExtensionsGetsAPbuffer) {
  Spy spy;
  spy.driver.eglQueryString = [](EGLDisplay display, EGLint name) {
    return display == EGL_NO_DISPLAY ? eglQueryString(display, name) : "";
  };
  EXPECT_ROUND_TRIP(Context::Create({.driver = &spy.driver}).value());
}

class TransferFaultTest : public ::testing::TestWithParam<ContextOptions> {
 protected:
  Context Open() {
    ContextOptions options = GetParam();
    options.driver = &spy.driver;
    return Context::Create(options).value();
  }
  void TearDown() override { EXPECT_EQ(spy.objects(), 0); }

  Spy spy;
};

INSTANTIATE_TEST_SUITE_P(Modes, TransferFaultTest,
                         ::testing::Values(ContextOptions{.transfers = Transfers::kDirect},
                                           ContextOptions{.transfers = Transfers::kStaged},
                                           ContextOptions{.minimum = true}));

TEST_P(TransferFaultTest, EachFaultIsNamedAndPasses) {
  const struct {
    const char* call;
    GLenum error;
    const char* message;
  } faults[] = {{"glBufferData", GL_OUT_OF_MEMORY, "allocating 16 bytes ran out of GPU memory"},
                {"glCompileShader", GL_NO_ERROR, "does not compile"},
                {"glLinkProgram", GL_NO_ERROR, "does not link"},
                {"glMapBufferRange", GL_NO_ERROR, "mapping a buffer failed"},
                {"glFenceSync", GL_NO_ERROR, "making a fence failed"}};
  for (const auto& [call, error, message] : faults) {
    const Context context = Open();
    spy.Fail(call, error);
    EXPECT_ERROR(RoundTrip(context), message);
    EXPECT_ROUND_TRIP(context);
  }
}

TEST_P(TransferFaultTest, RunningOutOfMemoryAtAnyCallIsAnErrorAndLeaksNothing) {
  for (int call = 0;; ++call) {
    const Context context = Open();
    spy.Fail("gl", GL_OUT_OF_MEMORY, call);
    const absl::StatusOr<std::vector<int32_t>> result = RoundTrip(context);
    if (!spy.failed()) {
      EXPECT_GT(call, 30);
      return spy.Fail("", GL_NO_ERROR);
    }
    EXPECT_ERROR(result, "RESOURCE_EXHAUSTED") << "call " << call;
    EXPECT_ROUND_TRIP(context) << "call " << call;
  }
}

TEST_P(TransferFaultTest, AWriteThatFailsInADestructorSpoilsTheTensor) {
  const Context context = Open();
  Ints a = OneTwoThree(context).value();
  {
    ASSERT_OK_AND_ASSIGN(const auto mapping, a.MapReadWrite());
    mapping(0) = 9;
    const bool staged = context.info().staged;
    spy.Fail(staged ? "glCopyBufferSubData" : "glUnmapBuffer", staged ? GL_OUT_OF_MEMORY : 0);
  }
  EXPECT_ERROR(Values(a), "DATA_LOSS");
  EXPECT_ERROR(AddOne(a, a), "DATA_LOSS");
  const int32_t fresh[] = {4, 5, 6};
  ASSERT_OK(Upload(weft::View<const int32_t>(fresh, {3}), a));
  EXPECT_THAT(Values(a).value(), ElementsAre(4, 5, 6));
}

TEST_P(TransferFaultTest, ATimeOutGivesNoDataAndCanBeRetried) {
  static bool stuck = false;
  spy.driver.glClientWaitSync = [](GLsync sync, GLbitfield flags, GLuint64 time) -> GLenum {
    return stuck ? GL_TIMEOUT_EXPIRED : glClientWaitSync(sync, flags, time);
  };
  const Context context = Open();
  const Ints a = OneTwoThree(context).value();
  ASSERT_OK_AND_ASSIGN(auto pending, StartRead(a));
  stuck = true;
  EXPECT_ERROR(Values(a), "DEADLINE_EXCEEDED");
  EXPECT_ERROR(Fence::Insert(context)->Wait(0.5), "within 0.5 seconds");
  EXPECT_FALSE(pending.Ready().value());
  EXPECT_ERROR(pending.Wait(0), "DEADLINE_EXCEEDED");
  stuck = false;
  EXPECT_EQ(pending.Wait(10).value()(2), 3);
  EXPECT_THAT(Values(a).value(), ElementsAre(1, 2, 3));
}

TEST(FaultTest, ALostContextStaysLost) {
  Spy spy;
  ASSERT_OK_AND_ASSIGN(const Context context, Context::Create({.driver = &spy.driver}));
  ASSERT_OK_AND_ASSIGN(Ints a, OneTwoThree(context));
  spy.Fail("glDispatchCompute", GL_CONTEXT_LOST_KHR);
  EXPECT_ERROR(AddOne(a, a), "context was lost");
  EXPECT_ERROR(Values(a), "context was lost");
  EXPECT_ERROR(RoundTrip(context), "context was lost");
  EXPECT_ROUND_TRIP(Context::Create().value());
}

int64_t HeapBytes() { return static_cast<int64_t>(mallinfo2().uordblks); }

TEST(LoadTest, ManyDispatchesTakeNoMoreMemory) {
  Spy spy;
  ASSERT_OK_AND_ASSIGN(const Context context, Context::Create({.driver = &spy.driver}));
  ASSERT_OK_AND_ASSIGN(Ints a, OneTwoThree(context));
  int64_t objects = 0;
  int64_t heap = 0;
  for (int round = 0; round < 100; ++round) {
    for (int i = 0; i < 1000; ++i) ASSERT_OK(AddOne(a, a));
    ASSERT_EQ(Values(a).value()[0], 1 + 1000 * (round + 1));
    spy.TakeTrace();
    if (round == 9) objects = spy.objects(), heap = HeapBytes();
  }
  EXPECT_EQ(spy.objects(), objects);
  EXPECT_LT(HeapBytes() - heap, 1 << 20);
}

TEST(LoadTest, ManyContextsTakeNoMoreMemory) {
  Spy spy;
  int64_t heap = 0;
  for (int round = 0; round < 200; ++round) {
    ASSERT_OK_AND_ASSIGN(const Context context,
                         Context::Create({.device = 0, .driver = &spy.driver}));
    EXPECT_THAT(Values(OneTwoThree(context).value()).value(), ElementsAre(1, 2, 3));
    if (round % 4 == 0) EXPECT_ROUND_TRIP(context);
    if (round == 19) heap = HeapBytes();
  }
  EXPECT_EQ(spy.objects(), 0);
  EXPECT_LT(HeapBytes() - heap, 4 << 20);
}

}  // namespace
}  // namespace weft::gles
