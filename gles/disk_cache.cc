module;

#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>

#include "gles/entry_points.h"

module weft.gles.disk_cache;

import weft.gles.device;

// A file holds the key in full, a Header and the binary.
namespace weft::gles::internal {
namespace {

constexpr size_t kMaxFileBytes = 64 << 20;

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

std::string ReadFile(const std::string& path) {
  std::string bytes;
  std::FILE* file = std::fopen(path.c_str(), "rb");
  if (file == nullptr) return bytes;
  char block[16384];
  while (!std::feof(file) && !std::ferror(file) && bytes.size() < kMaxFileBytes) {
    bytes.append(block, std::fread(block, 1, sizeof(block), file));
  }
  std::fclose(file);
  return bytes;
}

// Readers see the old file or the new one, never a part.
void ReplaceFile(const std::string& path, std::string_view bytes) {
  for (size_t end = path.find('/', 1); end != path.npos; end = path.find('/', end + 1)) {
    mkdir(path.substr(0, end).c_str(), 0700);
  }
  std::string temporary = path + ".XXXXXX";
  const int file = mkstemp(temporary.data());
  if (file < 0) return;
  const bool written = write(file, bytes.data(), bytes.size()) == std::ssize(bytes);
  if (close(file) != 0 || !written || std::rename(temporary.c_str(), path.c_str()) != 0) {
    unlink(temporary.c_str());
  }
}

}  // namespace

bool LoadProgram(Device& device, uint32_t program, std::string_view source) {
  const std::string key = KeyOf(device.info, source);
  const std::string file = ReadFile(PathOf(device, key));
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
  ReplaceFile(PathOf(device, key), absl::StrCat(key, header_bytes, binary));
}

}  // namespace weft::gles::internal
