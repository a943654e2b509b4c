module;

#include <sys/stat.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

#include "gles/entry_points.h"
#include "tensor/status_macros.h"

module weft.gles.disk_cache;

import weft.gles.device;
import weft.tensor.file;

// A file holds the key in full, a Header and the binary.
namespace weft::gles::internal {
namespace {

constexpr int64_t kMaxFileBytes = 64 << 20;

struct Header {
  uint64_t format;
  uint64_t checksum;
};

// FNV-1a, which unlike std::hash is the same in every process.
uint64_t Digest(std::string_view bytes) {
  uint64_t digest = 0xcbf29ce484222325;
  for (const char byte : bytes) digest = (digest ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return digest;
}

std::string KeyOf(const DeviceInfo& info, std::string_view source) {
  return absl::StrCat("weft program 1\n", info.vendor, "\n", info.renderer, "\n", info.version,
                      "\n", source.size(), "\n", source);
}

std::string PathOf(const Device& device, std::string_view key) {
  return absl::StrCat(device.options.program_cache, "/", absl::Hex(Digest(key)), ".bin");
}

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  WEFT_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path));
  std::string bytes(std::min(file.size(), kMaxFileBytes), '\0');
  WEFT_RETURN_IF_ERROR(file.Read(std::as_writable_bytes(std::span(bytes))));
  return bytes;
}

absl::Status WriteFile(const std::string& path, std::string_view bytes) {
  for (size_t end = path.find('/', 1); end != path.npos; end = path.find('/', end + 1)) {
    mkdir(path.substr(0, end).c_str(), 0700);
  }
  WEFT_ASSIGN_OR_RETURN(OutputFile file, OutputFile::Create(path));
  WEFT_RETURN_IF_ERROR(file.Write(std::as_bytes(std::span(bytes))));
  return file.Commit();
}

}  // namespace

bool LoadProgram(Device& device, uint32_t program, std::string_view source) {
  const std::string key = KeyOf(device.info, source);
  const std::string file = ReadFile(PathOf(device, key)).value_or("");
  if (!file.starts_with(key) || file.size() <= key.size() + sizeof(Header)) return false;
  Header header;
  std::memcpy(&header, &file[key.size()], sizeof(header));
  const auto binary = std::string_view(file).substr(key.size() + sizeof(header));
  if (header.checksum != Digest(binary)) return false;

  GLint linked = GL_FALSE;
  device.gl.glProgramBinary(program, header.format, binary.data(),
                            static_cast<GLsizei>(binary.size()));
  device.gl.glGetProgramiv(program, GL_LINK_STATUS, &linked);
  return device.Check("loading a program").ok() && linked;
}

void SaveProgram(Device& device, uint32_t program, std::string_view source) {
  GLint length = 0;
  device.gl.glGetProgramiv(program, GL_PROGRAM_BINARY_LENGTH, &length);
  if (length <= 0) return;
  std::string binary(length, '\0');
  GLenum format = 0;
  device.gl.glGetProgramBinary(program, length, &length, &format, binary.data());
  if (!device.Check("saving a program").ok()) return;
  binary.resize(length);

  const std::string key = KeyOf(device.info, source);
  const Header header{format, Digest(binary)};
  const std::string_view header_bytes(reinterpret_cast<const char*>(&header), sizeof(header));
  WriteFile(PathOf(device, key), absl::StrCat(key, header_bytes, binary)).IgnoreError();
}

}  // namespace weft::gles::internal
