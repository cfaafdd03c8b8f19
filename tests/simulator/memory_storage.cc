// The world's disk, as one process sees it. A dead process's calls fail and have no effect.

#include <algorithm>

#include "base/error.h"
#include "catalog/metadata_files.h"
#include "codec/metadata_json.h"
#include "simulator/world.h"
#include "storage/location.h"

namespace calve::sim {
namespace {

using storage::FileInfo;

class MemoryInput final : public storage::InputFile {
 public:
  explicit MemoryInput(std::shared_ptr<const std::string> bytes) : bytes_(std::move(bytes)) {}

  [[nodiscard]] std::int64_t size() const override { return std::ssize(*bytes_); }
  void read_at(std::int64_t offset, std::span<char> out) const override {
    if (offset + std::ssize(out) > size()) fail("a read passes the end of its file");
    bytes_->copy(out.data(), out.size(), offset);
  }

 private:
  std::shared_ptr<const std::string> bytes_;
};

class MemoryOutput final : public storage::OutputFile {
 public:
  MemoryOutput(World& world, ProcessPtr process, std::string_view path)
      : world_(world), process_(std::move(process)), path_(path) {
    if (!is_object()) world_.put(path_, "", false);
    process_->deed.files.insert(path_);
  }
  ~MemoryOutput() override {
    if (!is_closed_ && !process_->is_dead && !is_object()) world_.remove(path_, *process_);
  }

  void append(std::string_view bytes) override { bytes_ += bytes; }

  void close() override {
    if (!process_->is_dead && !is_object()) world_.put(path_, bytes_, false);
    world_.step(*process_, "close", path_);
    if (is_object()) world_.put(path_, bytes_);
    const auto file = world_.files.find(path_);
    if (file != world_.files.end()) file->second.is_durable = true;
    is_closed_ = true;
  }

 private:
  /// A copy of a source's file appears whole: in a store by itself, and on a local disk by a rename.
  [[nodiscard]] bool is_object() const { return path_.starts_with("mem://disk/feed"); }

  World& world_;
  ProcessPtr process_;
  std::string path_;
  std::string bytes_;
  bool is_closed_ = false;
};

class MemoryStorage final : public storage::Storage {
 public:
  MemoryStorage(World& world, ProcessPtr process) : world_(world), process_(std::move(process)) {}

  std::shared_ptr<storage::InputFile> open(std::string_view path) override {
    step("open", path);
    const World::File* file = find(path);
    if (file == nullptr) fail("there is no file ", quote(path));
    return std::make_shared<MemoryInput>(file->bytes);
  }

  std::optional<FileInfo> stat(std::string_view path) override {
    step("stat", path);
    if (const World::File* file = find(path))
      return FileInfo{std::string(path), std::ssize(*file->bytes), file->modified_ms};
    const std::string prefix = cat(path, '/');
    const auto inside = world_.files.lower_bound(prefix);
    if (inside == world_.files.end() || !inside->first.starts_with(prefix)) return {};
    return FileInfo{.path = std::string(path), .is_folder = true};
  }

  std::unique_ptr<storage::OutputFile> create(std::string_view path) override {
    step("create", path);
    return std::make_unique<MemoryOutput>(world_, process_, path);
  }

  bool create_if_absent(std::string_view path, std::string_view bytes) override {
    step("create if absent", path);
    const auto create = [&world = world_, process = process_, name = std::string(path),
                         text = std::string(bytes)] {
      if (world.files.contains(name)) return false;
      world.put(name, text);
      if (name.starts_with(warehouse) && catalog::hadoop_version(name) == world.version + 1)
        world.land(std::make_shared<TableMetadata>(codec::decode_metadata(text)), *process);
      return true;
    };
    if (!world_.random.one_in(world_.faults.reply_odds)) return create();
    process_->deed.met_fault = true;
    if (world_.random.one_in(2)) {
      world_.delay(process_, create);
    } else {
      world_.count("faults: lost replies");
      create();
    }
    fail("injected timeout");
  }

  void replace(std::string_view path, std::string_view bytes) override {
    step("replace", path);
    const std::string name(path);
    const auto old = world_.files.extract(name);
    world_.put(name, std::string(bytes));
    if (old) world_.unsynced[name] = old.mapped();
    world_.reply(*process_);
  }

  std::vector<FileInfo> list(std::string_view folder, bool recursive) override {
    step("list", folder);
    const std::string prefix = storage::join_path(folder, "");
    std::vector<FileInfo> found;
    for (auto at = world_.files.lower_bound(prefix); at != world_.files.end(); ++at) {
      const auto& [path, file] = *at;
      if (!path.starts_with(prefix)) break;
      const std::size_t slash = recursive ? std::string::npos : path.find('/', prefix.size());
      if (!found.empty() && found.back().path == path.substr(0, slash)) continue;
      found.push_back(
          {path.substr(0, slash), std::ssize(*file.bytes), file.modified_ms, slash != std::string::npos});
    }
    return found;
  }

  void remove(std::span<const std::string> paths) override {
    for (const std::string& path : paths) {
      step("remove", path);
      world_.remove(path, *process_);
      world_.reply(*process_);
    }
  }

 private:
  void step(std::string_view action, std::string_view path) {
    if (process_) world_.step(*process_, action, path);
  }

  [[nodiscard]] const World::File* find(std::string_view path) const {
    const auto found = world_.files.find(path);
    return found != world_.files.end() && (process_ || found->second.is_durable) ? &found->second : nullptr;
  }

  World& world_;
  ProcessPtr process_;
};

}  // namespace

storage::StoragePtr open_memory_storage(World& world, ProcessPtr process) {
  return std::make_shared<MemoryStorage>(world, std::move(process));
}

}  // namespace calve::sim
