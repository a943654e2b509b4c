module;

#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "gles/entry_points.h"
#include "tensor/status_macros.h"

module weft.gles.context;

import weft.gles.device;

namespace weft::gles {
namespace {

using internal::Device;

Driver DriverOf(const ContextOptions& options) {
  return options.driver != nullptr ? *options.driver : Driver{};
}

absl::StatusOr<std::shared_ptr<Device>> Open(const Driver& driver, const internal::Route& route,
                                             const ContextOptions& options) {
  WEFT_ASSIGN_OR_RETURN(const internal::EglBinding egl,
                        internal::CreateContext(driver, route, /*robust=*/!options.minimum));
  return Device::Open(driver, egl, /*owned=*/true, options);
}

}  // namespace

absl::StatusOr<Context> Context::Create(const ContextOptions& options) {
  const Driver driver = DriverOf(options);
  std::vector<internal::Route> routes = internal::FindRoutes(driver);
  if (options.device < -1 || options.device >= std::ssize(routes)) {
    return absl::InvalidArgumentError(
        absl::StrCat("options.device is ", options.device, "; expected -1 to ", routes.size() - 1));
  }
  if (options.device >= 0) routes = {routes[options.device]};

  std::shared_ptr<Device> software;
  std::vector<std::string> reasons;
  for (const internal::Route& route : routes) {
    if (software != nullptr && route.software) break;
    absl::StatusOr<std::shared_ptr<Device>> device = Open(driver, route, options);
    if (!device.ok()) {
      reasons.push_back(absl::StrCat(route.name, ": ", device.status().message()));
    } else if (!(*device)->info.software) {
      return Context(*std::move(device));
    } else if (software == nullptr) {
      software = *std::move(device);
    }
  }
  if (software != nullptr) return Context(std::move(software));
  return absl::UnavailableError(
      absl::StrCat("no OpenGL ES 3.1 driver (", absl::StrJoin(reasons, "; "), ")"));
}

absl::StatusOr<Context> Context::Adopt(const ContextOptions& options) {
  const Driver driver = DriverOf(options);
  const internal::EglBinding current = internal::CurrentBinding(driver);
  if (current.context == EGL_NO_CONTEXT) {
    return absl::FailedPreconditionError("no EGL context is current on this thread");
  }
  WEFT_ASSIGN_OR_RETURN(auto device, Device::Open(driver, current, /*owned=*/false, options));
  return Context(std::move(device));
}

bool Context::HasExtension(std::string_view name) const { return device_->Has(name); }

Statistics Context::statistics() const {
  const std::lock_guard lock(device_->mutex);
  return device_->statistics;
}

absl::Status Context::Flush() const {
  return device_->Run([&] {
    device_->gl.glFlush();
    return absl::OkStatus();
  });
}

absl::Status Context::Finish() const {
  return device_->Run([&] { return device_->Finish(device_->options.timeout_seconds); });
}

absl::Status Context::Release() const { return device_->Release(); }

absl::Status Context::Batch(absl::FunctionRef<absl::Status()> calls) const {
  if (device_ == nullptr) return absl::InvalidArgumentError("the context is only a placeholder");
  return device_->Run(calls);
}

std::vector<std::string> ListDevices(const ContextOptions& options) {
  std::vector<std::string> names;
  for (const internal::Route& route : internal::FindRoutes(DriverOf(options))) {
    names.push_back(route.name);
  }
  return names;
}

}  // namespace weft::gles
