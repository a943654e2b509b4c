// Contexts, programs and dispatches: barriers, limits, threads and other people's contexts.

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "gles/entry_points.h"
#include "tests/status_matchers.h"

import weft.gles;
import weft.tests.gles.round_trip;
import weft.tests.gles.spy;

namespace weft::gles {
namespace {

using ::testing::ElementsAre;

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
  EXPECT_OK(RoundTrip(context));
  EXPECT_OK(RoundTrip(context));
  EXPECT_EQ(context.statistics().compiles, 1);
  EXPECT_ERROR(Context::Create({.device = 99}), "options.device is 99");
}

TEST(ContextTest, NeedsNoDisplayServer) {
  unsetenv("DISPLAY");
  unsetenv("WAYLAND_DISPLAY");
  Driver driver;
  driver.eglCreatePbufferSurface = [](EGLDisplay, EGLConfig, const EGLint*) {
    return EGL_NO_SURFACE;
  };
  ASSERT_OK_AND_ASSIGN(const Context context, Context::Create({.driver = &driver}));
  EXPECT_OK(RoundTrip(context));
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
  EXPECT_OK(RoundTrip(context));
  EXPECT_TRUE(application.current());
  std::thread([&] { EXPECT_OK(RoundTrip(context)); }).join();
  EXPECT_OK(RoundTrip(context));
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
    EXPECT_OK(RoundTrip(context));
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
  EXPECT_OK(RoundTrip(context));
  std::thread([&] { EXPECT_ERROR(RoundTrip(context), "current on another thread"); }).join();
  ASSERT_OK(context.Release());
  std::thread([&] { EXPECT_OK(RoundTrip(context)); }).join();
  EXPECT_OK(RoundTrip(context));
}

TEST(ThreadsTest, AnyThreadNeedsNoRelease) {
  ASSERT_OK_AND_ASSIGN(const Context context, Context::Create({.any_thread = true}));
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 20; ++i) EXPECT_OK(RoundTrip(context));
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
  EXPECT_OK(RoundTrip(Context::Create().value()));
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
  EXPECT_EQ(trace(c.buffer().HandOver(GL_VERTEX_ATTRIB_ARRAY_BARRIER_BIT)), "");
  EXPECT_EQ(trace(AddOne(a, c)), "storage dispatch") << "a write after the application's read";
}

TEST(BarrierTest, TwoSwapsGiveBackWhatThereWas) {
  Spy spy;
  ASSERT_OK_AND_ASSIGN(const Context context,
                       Context::Create({.transfers = Transfers::kDirect, .driver = &spy.driver}));
  const Shader swap(R"(void Kernel(ivec4 at) {
    int first = x_load(ivec4(0));
    x_store(ivec4(0), x_load(ivec4(1, 0, 0, 0)));
    x_store(ivec4(1, 0, 0, 0), first);
  })");
  const int32_t values[] = {0, 1, 2};
  ASSERT_OK_AND_ASSIGN(Ints a, ToDevice(context, weft::View<const int32_t>(values, {3})));
  spy.TakeTrace();
  for (int round = 0; round < 2; ++round) ASSERT_OK(swap.Run({Output("x", a)}, Shape{1}));
  EXPECT_THAT(Values(a).value(), ElementsAre(0, 1, 2));
  EXPECT_EQ(spy.TakeTrace(), "dispatch storage dispatch update map");
}

TEST(BarrierTest, StagesThatMeetInMemoryHaveOneBetweenThem) {
  Spy spy;
  ASSERT_OK_AND_ASSIGN(const Context context, Context::Create({.driver = &spy.driver}));
  ASSERT_OK_AND_ASSIGN(Ints a, OneTwoThree(context));
  ASSERT_OK_AND_ASSIGN(Ints b, OneTwoThree(context));
  static constexpr auto kMirror = Kernel<Position{}, Samples{}>(
      [](auto at, auto in) { return in(at.width - 1 - at.x, at.y) * 2; });
  spy.TakeTrace();
  ASSERT_OK(weft::Run(
      [](auto in) { return kMirror(in.canvas(3, 1), kMirror(in.canvas(3, 1), in)); }, a, b));
  EXPECT_EQ(spy.TakeTrace(), "dispatch storage dispatch");
  EXPECT_THAT(Values(b).value(), ElementsAre(4, 8, 12));
  ASSERT_OK(context.Finish());
  spy.TakeTrace();
  ASSERT_OK(Copy(Flip(a, 0).value(), a));
  EXPECT_THAT(spy.TakeTrace(), ::testing::EndsWith("dispatch storage dispatch"));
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

TEST(BarrierTest, AStatisticWaitsForWhatItsShaderWroteToTheHost) {
  Spy spy;
  ASSERT_OK_AND_ASSIGN(const Context context,
                       Context::Create({.transfers = Transfers::kStaged, .driver = &spy.driver}));
  const uint8_t values[] = {7, 3, 9};
  ASSERT_OK_AND_ASSIGN(const auto image, ToDevice(context, weft::View<const uint8_t>(values, {3})));
  ASSERT_OK_AND_ASSIGN(const auto counts, Histogram(image));
  EXPECT_EQ(counts[0][9], 1);
  spy.TakeTrace();
  ASSERT_OK_AND_ASSIGN(const auto extremes, MinMax(image));
  EXPECT_EQ(extremes[0].minimum, 3);
  EXPECT_EQ(extremes[0].maximum, 9);
  EXPECT_THAT(spy.TakeTrace(), ::testing::EndsWith(context.HasExtension("GL_EXT_buffer_storage")
                                                       ? "dispatch other"
                                                       : "dispatch update copy map"));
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
    EXPECT_OK(RoundTrip(context));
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
  EXPECT_OK(RoundTrip(Context::Create({.program_cache = folder, .driver = &spy.driver}).value()));
  EXPECT_TRUE(spy.failed());
  EXPECT_OK(RoundTrip(Context::Create({.program_cache = "/dev/null/no"}).value()));
}

// llvmpipe has a GPU's timer too, which weft uses only if the renderer goes by another name.
TEST(SyncTest, ATimerOnTheGpuNoticesAJumpOfItsClock) {
  static GLint jumped = 0;
  Driver driver;
  driver.glGetString = [](GLenum name) {
    return name == GL_RENDERER ? reinterpret_cast<const GLubyte*>("a GPU") : glGetString(name);
  };
  driver.glGetIntegerv = [](GLenum name, GLint* value) {
    glGetIntegerv(name, value);
    if (name == GL_GPU_DISJOINT_EXT) *value = std::exchange(jumped, 0);
  };
  ASSERT_OK_AND_ASSIGN(const Context context, Context::Create({.driver = &driver}));
  ASSERT_OK_AND_ASSIGN(Ints a, OneTwoThree(context));
  ASSERT_OK_AND_ASSIGN(Timer timer, Timer::Create(context));
  ASSERT_EQ(timer.on_gpu(), context.HasExtension("GL_EXT_disjoint_timer_query"));
  ASSERT_OK(timer.Measure([&] { return AddOne(a, a); }));
  EXPECT_GE(timer.Seconds().value(), 0);
  ASSERT_OK(timer.Measure([&] { return jumped = 1, AddOne(a, a); }));
  EXPECT_EQ(timer.Seconds().ok(), !timer.on_gpu());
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

}  // namespace
}  // namespace weft::gles
