// A storage and a catalog that wrap real ones, and fail or let a rival in when a test says so.
#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "catalog/catalog.h"

namespace calve::test {

class FaultyStorage : public storage::Storage {
 public:
  /// `action` is the method's name. The hook throws to make the call fail, and may run on any thread.
  using Hook = std::function<void(std::string_view action, std::string_view path)>;

  explicit FaultyStorage(storage::StoragePtr inner = storage::open_storage()) : inner_(std::move(inner)) {}

  /// Set it only while no operation is running.
  Hook before = [](std::string_view, std::string_view) {};

  /// From now on, every such call on a path that contains `part` fails.
  void fail_on(std::string action, std::string part) {
    before = [action = std::move(action), part = std::move(part)](std::string_view called,
                                                                  std::string_view path) {
      if (called == action && path.contains(part)) fail("injected failure to ", action, ' ', path);
    };
  }
  void heal() {
    before = [](std::string_view, std::string_view) {};
  }

  std::shared_ptr<storage::InputFile> open(std::string_view path) override {
    before("open", path);
    return inner_->open(path);
  }
  std::optional<storage::FileInfo> stat(std::string_view path) override {
    before("stat", path);
    return inner_->stat(path);
  }
  std::unique_ptr<storage::OutputFile> create(std::string_view path) override {
    before("create", path);
    return inner_->create(path);
  }
  bool create_if_absent(std::string_view path, std::string_view bytes) override {
    before("create_if_absent", path);
    return inner_->create_if_absent(path, bytes);
  }
  void replace(std::string_view path, std::string_view bytes) override {
    before("replace", path);
    inner_->replace(path, bytes);
  }
  std::vector<storage::FileInfo> list(std::string_view folder, bool recursive) override {
    before("list", folder);
    return inner_->list(folder, recursive);
  }
  void remove(std::span<const std::string> paths) override {
    for (const std::string& path : paths) before("remove", path);
    inner_->remove(paths);
  }
  void create_folder(std::string_view folder) override { inner_->create_folder(folder); }
  void remove_folder(std::string_view folder) override { inner_->remove_folder(folder); }

 private:
  storage::StoragePtr inner_;
};

enum class Fault : std::uint8_t {
  none,
  refused,       ///< Throws, and does not land.
  lost_race,     ///< Does not land, and says so.
  request_lost,  ///< Never lands; the answer is unknown.
  request_late,  ///< Lands at `deliver_late_request`, if it still can; the answer is unknown.
  reply_lost,    ///< Lands; the answer is unknown.
  sent_twice,    ///< Lands; the answer is that of the second copy, a lost race.
};

class FaultyCatalog : public catalog::Catalog {
 public:
  using Name = catalog::TableName;

  explicit FaultyCatalog(catalog::CatalogPtr inner) : inner_(std::move(inner)) {}

  /// Scripts the next commit that has no script yet. `before` runs first: the place for a rival's commit,
  /// made through another catalog object.
  void next_commit(Fault fault, std::function<void()> before = {}) {
    const std::scoped_lock lock(mutex_);
    script_.emplace_back(fault, std::move(before));
  }
  void fail_loads(bool failing) {
    const std::scoped_lock lock(mutex_);
    loads_fail_ = failing;
  }
  catalog::Outcome deliver_late_request() { return std::exchange(late_request_, {})(); }

  /// Of the commits asked for, in order. Read it only while no operation is running.
  std::vector<MetadataEdit> edits;

  catalog::CommitResult commit(const Name& name, const catalog::LoadedTable& base,
                               const MetadataEdit& edit) override {
    const auto [fault, before] = take_script(edit);
    if (before) before();
    if (fault == Fault::none) return inner_->commit(name, base, edit);
    if (fault == Fault::refused) fail("injected refusal");
    const auto send = [=, this] { return inner_->commit(name, base, edit).outcome; };
    if (fault == Fault::request_late) late_request_ = send;
    if (fault == Fault::reply_lost || fault == Fault::sent_twice) send();
    const bool lost = fault == Fault::lost_race || fault == Fault::sent_twice;
    return {.outcome = lost ? catalog::Outcome::lost_race : catalog::Outcome::unknown, .reason = "injected"};
  }

  std::optional<catalog::LoadedTable> load(const Name& name, const catalog::LoadedTable* known) override {
    if (const std::scoped_lock lock(mutex_); loads_fail_) fail("injected failure to load");
    return inner_->load(name, known);
  }

  bool exists(const Name& name) override { return inner_->exists(name); }
  catalog::LoadedTable stage_create(const Name& name, NewTable table) override {
    return inner_->stage_create(name, std::move(table));
  }
  std::vector<Name> list_tables(const catalog::Namespace& name) override { return inner_->list_tables(name); }
  void rename(const Name& from, const Name& to) override { inner_->rename(from, to); }
  void register_table(const Name& name, std::string_view location) override {
    inner_->register_table(name, location);
  }
  void drop(const Name& name) override { inner_->drop(name); }
  void drop_for_purge(const Name& name) override { inner_->drop_for_purge(name); }
  void create_namespace(const catalog::Namespace& name, const Properties& properties) override {
    inner_->create_namespace(name, properties);
  }
  std::vector<catalog::Namespace> list_namespaces() override { return inner_->list_namespaces(); }
  std::optional<Properties> namespace_properties(const catalog::Namespace& name) override {
    return inner_->namespace_properties(name);
  }
  void drop_namespace(const catalog::Namespace& name) override { inner_->drop_namespace(name); }

 private:
  using Scripted = std::pair<Fault, std::function<void()>>;

  Scripted take_script(const MetadataEdit& edit) {
    const std::scoped_lock lock(mutex_);
    edits.push_back(edit);
    if (script_.empty()) return {};
    Scripted next = std::move(script_.front());
    script_.pop_front();
    return next;
  }

  catalog::CatalogPtr inner_;
  std::mutex mutex_;
  std::deque<Scripted> script_;
  bool loads_fail_ = false;
  std::function<catalog::Outcome()> late_request_;
};

}  // namespace calve::test
