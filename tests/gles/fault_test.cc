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

TEST(FaultTest, ADriverThatGivesOnlyTheVersionAskedForServes) {
  Driver driver;
  driver.eglCreateContext = [](EGLDisplay display, EGLConfig config, EGLContext shared,
                               const EGLint* attributes) {
    for (const EGLint* at = attributes; *at != EGL_NONE; at += 2) {
      if (at[0] == EGL_CONTEXT_MINOR_VERSION && at[1] == 1) {
        return eglCreateContext(display, config, shared, attributes);
      }
    }
    ADD_FAILURE() << "this asks for OpenGL ES 3.0";
    return EGL_NO_CONTEXT;
  };
  EXPECT_OK(RoundTrip(Context::Create({.driver = &driver}).value()));
}

TEST(FaultTest, EveryLimitOnStorageBlocksCounts) {
  Driver driver;
  driver.glGetIntegerv = [](GLenum name, GLint* value) {
    glGetIntegerv(name, value);
    if (name == GL_MAX_COMBINED_SHADER_OUTPUT_RESOURCES) *value = 4;
  };
  EXPECT_EQ(Context::Create({.driver = &driver}).value().limits().storage_blocks, 4);
}

TEST(FaultTest, AFailedEglCallIsNamedAndLeaksNothing) {
  for (const char* call : {"eglInitialize", "eglCreatePbufferSurface", "eglChooseConfig"}) {
    Spy spy;
    spy.driver.eglQueryString = [](EGLDisplay display, EGLint name) {
      return display == EGL_NO_DISPLAY ? eglQueryString(display, name) : "";
    };
    spy.Fail(call, GL_NO_ERROR);
    EXPECT_ERROR(Context::Create({.device = 0, .driver = &spy.driver}),
                 call == std::string("eglChooseConfig") ? "no configuration" : call);
    EXPECT_EQ(spy.objects(), 0);
  }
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

TEST_P(TransferFaultTest, ADestructorDoesNotHideAFailureEarlierInItsBatch) {
  const Context context = Open();
  Ints a = OneTwoThree(context).value();
  const Ints other = OneTwoThree(context).value();
  const absl::Status batch = context.Batch([&] {
    const auto mapping = other.MapRead();
    spy.Fail("glDispatchCompute", GL_OUT_OF_MEMORY);
    return AddOne(a, a);
  });
  EXPECT_ERROR(batch, "RESOURCE_EXHAUSTED");
  EXPECT_THAT(Values(other).value(), ElementsAre(1, 2, 3));
}

TEST(FaultTest, TheDiskCacheDoesNotHideAFailureEarlierInItsBatch) {
  Spy spy;
  const ContextOptions options{.program_cache = testing::TempDir() + "hiding",
                               .driver = &spy.driver};
  const std::string second = std::string(kAdd) + "\n";
  ASSERT_OK(Program::Compile(Context::Create(options).value(), second));
  ASSERT_OK_AND_ASSIGN(const Context context, Context::Create(options));
  ASSERT_OK_AND_ASSIGN(Ints a, OneTwoThree(context));
  const absl::Status batch = context.Batch([&] {
    spy.Fail("glDispatchCompute", GL_OUT_OF_MEMORY);
    WEFT_RETURN_IF_ERROR(AddOne(a, a));
    return Program::Compile(context, second).status();
  });
  EXPECT_ERROR(batch, "RESOURCE_EXHAUSTED");
}

TEST_P(TransferFaultTest, AFailedUnmapOfAReadIsReported) {
  const Context context = Open();
  const Ints a = OneTwoThree(context).value();
  spy.Fail("glUnmapBuffer", GL_NO_ERROR);
  const auto values = Values(a);
  if (spy.failed()) {
    EXPECT_ERROR(values, "lost a mapped buffer's bytes");
  } else {
    EXPECT_TRUE(context.HasExtension("GL_EXT_buffer_storage")) << "only such staging stays mapped";
    spy.Fail("", GL_NO_ERROR);
  }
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

TEST(FaultTest, StagingIsNotReusedWhileTheGpuMayStillReadIt) {
  Driver driver;
  driver.glClientWaitSync = [](GLsync, GLbitfield, GLuint64) -> GLenum {
    return GL_TIMEOUT_EXPIRED;
  };
  ASSERT_OK_AND_ASSIGN(const Context context,
                       Context::Create({.transfers = Transfers::kStaged, .driver = &driver}));
  ASSERT_OK_AND_ASSIGN(Ints a, Ints::Create(context, {3}));
  for (int upload = 1; upload <= 16; ++upload) {
    ASSERT_OK(a.MapWrite());
    ASSERT_EQ(context.statistics().buffer_allocations, 1 + upload);
  }
  EXPECT_ERROR(a.MapWrite(), "DEADLINE_EXCEEDED");
}

TEST(FaultTest, ADriverMayGiveADeletedBuffersNameToTheNext) {
  Driver driver;
  driver.glGenBuffers = [](GLsizei, GLuint* name) {
    for (*name = 1; glIsBuffer(*name);) ++*name;
  };
  ASSERT_OK_AND_ASSIGN(const Context context, Context::Create({.driver = &driver}));
  for (int round = 0; round < 3; ++round) EXPECT_OK(RoundTrip(context));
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
