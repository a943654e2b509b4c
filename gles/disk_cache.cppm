// Program binaries in ContextOptions::program_cache. The cache only ever saves time: a file that is
// missing, damaged or stale is ignored and later replaced, and a failed write is not an error.
module;

#include <cstdint>
#include <string_view>

export module weft.gles.disk_cache;

import weft.gles.device;

export namespace weft::gles::internal {

// Whether `program` is now linked, from the binary that this driver once made of `source`.
bool LoadProgram(Device& device, uint32_t program, std::string_view source);

// Keeps the binary of a linked `program` for LoadProgram.
void SaveProgram(Device& device, uint32_t program, std::string_view source);

}  // namespace weft::gles::internal
