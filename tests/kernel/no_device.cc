module;

#include <vector>

module weft.tests.kernel.everywhere;

namespace weft {

std::vector<Backend> DeviceBackends() { return {}; }

}  // namespace weft
