module;

#include <vector>

module weft.tests.kernel.everywhere;

import weft.gles.kernel;
import weft.tests.gles.support;

namespace weft {

std::vector<Backend> DeviceBackends() { return {gles::BackendOf(gles::TestContext())}; }

}  // namespace weft
