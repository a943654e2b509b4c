// A frame loop that removes noise from a video by averaging over time. The host stays a few frames
// ahead of the GPU, nothing is allocated once the loop is going, and the application's own GL draws
// each result straight from weft's buffer.

#include <GLES3/gl31.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>

#include "absl/flags/flag.h"
#include "tensor/status_macros.h"

import weft.examples.program;
import weft.gles;
import weft.iterate;

ABSL_FLAG(int, frames, 60, "How many frames to run.");
ABSL_FLAG(std::string, program_cache, "", "A folder that keeps compiled shaders between runs.");

namespace weft::examples {
namespace {

constexpr int kWidth = 320;
constexpr int kHeight = 240;
constexpr int kInFlight = 3;
constexpr int kScene = 128;  // The grey that the camera looks at.

// The application's renderer. It draws a point for each byte of a buffer, off the screen.
class Renderer {
 public:
  Renderer() {
    Attach(GL_VERTEX_SHADER, absl::StrCat(R"(#version 310 es
      layout(location = 0) in float grey;
      out float shade;
      void main() {
        const ivec2 size = ivec2()",
                                          kWidth, ", ", kHeight, R"();
        vec2 centre = vec2(gl_VertexID % size.x, gl_VertexID / size.x) + 0.5;
        gl_Position = vec4(centre / vec2(size) * 2.0 - 1.0, 0.0, 1.0);
        gl_PointSize = 1.0;
        shade = grey;
      })"));
    Attach(GL_FRAGMENT_SHADER, R"(#version 310 es
      in highp float shade;
      out highp vec4 colour;
      void main() { colour = vec4(shade); })");
    glLinkProgram(program_);
    glUseProgram(program_);
    GLuint pixels = 0;
    GLuint target = 0;
    glGenRenderbuffers(1, &pixels);
    glBindRenderbuffer(GL_RENDERBUFFER, pixels);
    glRenderbufferStorage(GL_RENDERBUFFER, GL_RGBA8, kWidth, kHeight);
    glGenFramebuffers(1, &target);
    glBindFramebuffer(GL_FRAMEBUFFER, target);
    glFramebufferRenderbuffer(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_RENDERBUFFER, pixels);
    glViewport(0, 0, kWidth, kHeight);
    glEnableVertexAttribArray(0);
  }

  static void Draw(GLuint buffer) {
    glBindBuffer(GL_ARRAY_BUFFER, buffer);
    glVertexAttribPointer(0, 1, GL_UNSIGNED_BYTE, GL_TRUE, 1, nullptr);
    glDrawArrays(GL_POINTS, 0, kWidth * kHeight);
  }

  static int Pixel(int x, int y) {
    uint8_t rgba[4] = {};
    glReadPixels(x, y, 1, 1, GL_RGBA, GL_UNSIGNED_BYTE, rgba);
    return rgba[0];
  }

 private:
  void Attach(GLenum stage, const std::string& source) const {
    const GLuint shader = glCreateShader(stage);
    const char* text = source.c_str();
    glShaderSource(shader, 1, &text, nullptr);
    glCompileShader(shader);
    glAttachShader(program_, shader);
  }

  const GLuint program_ = glCreateProgram();
};

// What one frame uses while it is in flight.
struct Slot {
  gles::Tensor<uint8_t> camera;
  gles::Tensor<uint8_t> clean;
  gles::Timer timer;
  gles::PendingRead<uint8_t> result;
};

class Stream {
 public:
  absl::Status Prepare(const gles::Context& context) {
    WEFT_ASSIGN_OR_RETURN(mean_, gles::Tensor<Float16>::Create(context, {kWidth, kHeight}));
    for (Slot& slot : slots_) {
      WEFT_ASSIGN_OR_RETURN(slot.camera, gles::Tensor<uint8_t>::Create(context, mean_.shape()));
      WEFT_ASSIGN_OR_RETURN(slot.clean, gles::Tensor<uint8_t>::Create(context, mean_.shape()));
      WEFT_ASSIGN_OR_RETURN(slot.timer, gles::Timer::Create(context));
    }
    return absl::OkStatus();
  }

  // Captures a frame straight into the mapping, then submits its work, its drawing and its read.
  absl::Status Submit(int frame) {
    Slot& slot = slots_[frame % kInFlight];
    WEFT_ASSIGN_OR_RETURN(auto pixels, slot.camera.MapWrite());
    for (const Coordinates at : Window::Of(pixels.shape()))
      pixels[at] = kScene - 40 + noise_() % 81;
    WEFT_RETURN_IF_ERROR(pixels.Unmap());

    WEFT_RETURN_IF_ERROR(slot.timer.Measure([&] {
      return denoise_.Run({gles::Input("camera", slot.camera), gles::Output("mean", mean_),
                           gles::Output("clean", slot.clean),
                           gles::Value("weight", frame == 0 ? 1.0f : 0.1f)});
    }));
    WEFT_ASSIGN_OR_RETURN(const GLuint buffer,
                          slot.clean.buffer().HandOver(GL_VERTEX_ATTRIB_ARRAY_BARRIER_BIT));
    Renderer::Draw(buffer);
    WEFT_ASSIGN_OR_RETURN(slot.result, gles::StartRead(slot.clean));
    return absl::OkStatus();
  }

  // Waits for an earlier frame, which has usually finished by now.
  absl::Status Collect(int frame, bool last) {
    Slot& slot = slots_[frame % kInFlight];
    WEFT_ASSIGN_OR_RETURN(const auto clean, slot.result.Wait(/*timeout_seconds=*/10));
    if (frame % 20 != 0 && !last) return absl::OkStatus();
    WEFT_ASSIGN_OR_RETURN(const double seconds, slot.timer.Seconds());
    double error = 0;
    for (const Coordinates at : Window::Of(clean.shape())) error += std::abs(clean[at] - kScene);
    std::printf("frame %3d: noise %5.2f, %.3f ms, %d buffers allocated so far\n", frame,
                error / (kWidth * kHeight), seconds * 1e3,
                static_cast<int>(mean_.context().statistics().buffer_allocations));
    if (!last || Renderer::Pixel(17, 5) == clean(17, 5)) return absl::OkStatus();
    return absl::InternalError("what was drawn is not what was computed");
  }

 private:
  const gles::Shader denoise_{R"(
    void Kernel(ivec4 at) {
      float value = mix(mean_load(at), float(camera_load(at)), weight);
      mean_store(at, value);
      clean_store(at, uint(value + 0.5));
    })"};
  gles::Tensor<Float16> mean_;
  std::array<Slot, kInFlight> slots_;
  std::minstd_rand noise_;
};

// The application's context is current.
absl::Status RunFrames() {
  const Renderer renderer;
  WEFT_ASSIGN_OR_RETURN(
      const gles::Context context,
      gles::Context::Adopt({.program_cache = absl::GetFlag(FLAGS_program_cache)}));
  Stream stream;
  WEFT_RETURN_IF_ERROR(stream.Prepare(context));
  const int frames = absl::GetFlag(FLAGS_frames);
  for (int frame = 0; frame - kInFlight < frames; ++frame) {
    const int earlier = frame - kInFlight;
    if (earlier >= 0) WEFT_RETURN_IF_ERROR(stream.Collect(earlier, earlier == frames - 1));
    if (frame < frames) WEFT_RETURN_IF_ERROR(stream.Submit(frame));
  }
  std::printf("%s: %s\n", context.renderer().c_str(),
              context.statistics().compiles > 0 ? "compiled the shader" : "compiled nothing");
  return absl::OkStatus();
}

absl::Status Run(Arguments arguments) {
  if (!arguments.empty()) return absl::InvalidArgumentError("expected only flags; see --help");
  // This stands in for the context of an application's window.
  WEFT_ASSIGN_OR_RETURN(const gles::Context window, gles::Context::Create());
  return window.Batch(RunFrames);
}

}  // namespace
}  // namespace weft::examples

int main(int argc, char** argv) {
  return weft::examples::Main(argc, argv, "stream", "Runs a frame loop on the GPU.",
                              weft::examples::Run);
}
