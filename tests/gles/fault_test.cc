// The runtime under faults injected at the GL boundary, and under load.

#include <malloc.h>

#include <cstdint>
#include <string>
#include <vector>

#include "gles/entry_points.h"
#include "tests/status_matchers.h"

import weft.gles;
import weft.tests.gles.round_trip;
import weft.tests.gles.spy;

namespace weft::gles {
namespace {

using ::testing::ElementsAre;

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
  EXPECT_OK(RoundTrip(Context::Create({.driver = &spy.driver}).value()));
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
    EXPECT_OK(RoundTrip(context));
  }
}

TEST_P(TransferFaultTest, RunningOutOfMemoryAtAnyCallIsAnErrorAndLeaksNothing) {
  for (int call = 0;; ++call) {
    const Context context = Open();
    spy.Fail("gl", GL_OUT_OF_MEMORY, call);
    const absl::Status result = RoundTrip(context);
    if (!spy.failed()) {
      EXPECT_GT(call, 30);
      return spy.Fail("", GL_NO_ERROR);
    }
    EXPECT_ERROR(result, "RESOURCE_EXHAUSTED") << "call " << call;
    EXPECT_OK(RoundTrip(context)) << "call " << call;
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
  EXPECT_OK(RoundTrip(Context::Create().value()));
}

TEST(FaultTest, AResetThatRaisesNoErrorIsStillNoticed) {
  Driver driver;
  driver.glGetString = [](GLenum name) {
    return name == GL_EXTENSIONS ? reinterpret_cast<const GLubyte*>("GL_EXT_robustness")
                                 : glGetString(name);
  };
  driver.eglGetProcAddress = [](const char* name) {
    GLenum (*reset)() = []() -> GLenum { return GL_UNKNOWN_CONTEXT_RESET_EXT; };
    return std::string(name) == "glGetGraphicsResetStatusEXT" ? reinterpret_cast<void (*)()>(reset)
                                                              : eglGetProcAddress(name);
  };
  ASSERT_OK_AND_ASSIGN(const Context context, Context::Create({.driver = &driver}));
  if (context.info().minimum) {
    EXPECT_OK(RoundTrip(context)) << "the minimum mode asks no extension";
  } else {
    EXPECT_ERROR(RoundTrip(context), "context was lost");
  }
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
    if (round % 4 == 0) EXPECT_OK(RoundTrip(context));
    if (round == 19) heap = HeapBytes();
  }
  EXPECT_EQ(spy.objects(), 0);
  EXPECT_LT(HeapBytes() - heap, 4 << 20);
}

}  // namespace
}  // namespace weft::gles
