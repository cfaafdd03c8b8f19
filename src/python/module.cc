// `calve._native`, on which python/calve/ builds the package. Options arrive as a dictionary of keywords.

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <sstream>

#include "calve/catalog.h"
#include "calve/tasks.h"
#include "calve/units.h"
#include "python/keywords.h"
#include "python/results.h"

namespace calve::python {
namespace {

using Text = const std::string&;
using Texts = const std::vector<std::string>&;
using Given = const nb::dict&;

/// A method that takes no options, run as a `Call`.
template <typename Self, typename... Arguments, typename Method>
auto released(Method method) {
  return [method](Self& self, Arguments... arguments) {
    return Call().run([&] { return (self.*method)(arguments...); });
  };
}

/// A method whose last parameter is its options, and whose result is a data class.
template <typename Options, typename Self, typename... Arguments, typename Method>
auto with_options(Method method) {
  return [method](Self& self, Arguments... arguments, Given given) {
    Keywords keywords(given);
    const auto options = keywords.take<Options>();
    return to_python(keywords.run([&] { return (self.*method)(arguments..., options); }));
  };
}

/// For `create_ref` and its like.
template <typename Options, typename Method>
auto on_ref(Method method) {
  return [method](Table& self, RefType type, Text name, Given given) {
    Keywords keywords(given);
    const auto options = keywords.take<Options>();
    keywords.run([&] { (self.*method)(type, name, options); });
  };
}

void bind_catalog(nb::module_& module) {
  nb::class_<Catalog>(module, "Catalog")
      .def_static("open",
                  [](Text warehouse, Text catalog, const Properties& properties) {
                    return Call().run([&] { return Catalog({warehouse, catalog, properties}); });
                  })
      .def("create_table",
           [](Catalog& self, Text name, Given given) {
             Keywords keywords(given);
             const auto definition = keywords.take<TableDefinition>();
             return keywords.run([&] { return self.create_table(name, definition); });
           })
      .def("create_table_like",
           [](Catalog& self, Text name, nb::handle like, Given given) {
             Keywords keywords(given);
             const auto definition = keywords.take<TableDefinition>();
             Input input = keywords.input(like);
             return keywords.run([&] { return self.create_table_like(name, std::move(input), definition); });
           })
      .def("write",
           [](Catalog& self, Text name, nb::handle source, Given given) {
             Keywords keywords(given);
             const auto definition = keywords.take<TableDefinition>();
             auto options = keywords.take<WriteOptions>();
             options.key = definition.key;
             Input input = keywords.input(source);
             return to_python(
                 keywords.run([&] { return self.write(name, std::move(input), options, definition); }));
           })
      .def("drop_table",
           [](Catalog& self, Text name, bool purge, bool dry_run) {
             return Call().run([&] { return self.drop_table(name, {purge, dry_run}); });
           })
      .def("ingest", with_options<IngestOptions, Catalog, Text>(&Catalog::ingest))
      .def("create_table_from_ddl", released<Catalog, Text>(&Catalog::create_table_from_ddl))
      .def("load_table", released<Catalog, Text>(&Catalog::load_table))
      .def("table_exists", released<Catalog, Text>(&Catalog::table_exists))
      .def("list_tables", released<Catalog, Text>(&Catalog::list_tables))
      .def("rename_table", released<Catalog, Text, Text>(&Catalog::rename_table))
      .def("register_table", released<Catalog, Text, Text>(&Catalog::register_table))
      .def("create_namespace", released<Catalog, Text, const Properties&>(&Catalog::create_namespace))
      .def("list_namespaces", released<Catalog>(&Catalog::list_namespaces))
      .def("namespace_properties", released<Catalog, Text>(&Catalog::namespace_properties))
      .def("drop_namespace", released<Catalog, Text>(&Catalog::drop_namespace));
}

void bind_reading(nb::class_<Table>& table) {
  table
      .def_static("open",
                  [](Text path, const Properties& relocate, const Properties& storage) {
                    return Call().run([&] { return Table::open(path, relocate, storage); });
                  })
      .def("refresh", released<Table>(&Table::refresh))
      .def("frozen", &Table::frozen)
      .def("describe", [](Table& self) { return to_python(self.describe()); })
      .def("health", [](Table& self) { return to_python(Call().run([&] { return self.health(); })); })
      .def("scan",
           [](Table& self, Given given) {
             Keywords keywords(given);
             const ScanOptions options = keywords.lasting_scan();
             return to_capsule(keywords.run([&] { return self.scan(options); }));
           })
      .def("inspect",
           [](Table& self, Text what, Given given) {
             Keywords keywords(given);
             const ScanOptions options = keywords.lasting_scan();
             return to_capsule(keywords.run([&] { return self.inspect(what, options); }));
           })
      .def("count", [](Table& self, Given given) {
        Keywords keywords(given);
        const auto options = keywords.take<ScanOptions>();
        return keywords.run([&] { return self.count(options); });
      });
}

void bind_changing(nb::class_<Table>& table) {
  table
      .def("write",
           [](Table& self, nb::handle source, Given given) {
             Keywords keywords(given);
             const auto options = keywords.take<WriteOptions>();
             Input input = keywords.input(source);
             return to_python(keywords.run([&] { return self.write(std::move(input), options); }));
           })
      .def("row_delta",
           [](Table& self, const nb::list& sources, Given given) {
             Keywords keywords(given);
             const auto options = keywords.take<ChangeOptions>();
             std::optional<Input> rows;
             if (!sources[0].is_none()) rows = keywords.input(sources[0]);
             Input positions = keywords.input(sources[1]);
             return to_python(keywords.run(
                 [&] { return self.row_delta(std::move(rows), std::move(positions), options); }));
           })
      .def("delete_where", with_options<ChangeOptions, Table, Text>(&Table::delete_where))
      .def("update", with_options<ChangeOptions, Table, Texts, Text>(&Table::update))
      .def("alter", released<Table, Texts>(&Table::alter))
      .def("create_ref", on_ref<RefOptions>(&Table::create_ref))
      .def("replace_ref", on_ref<RefOptions>(&Table::replace_ref))
      .def("retain_ref", on_ref<Retention>(&Table::retain_ref))
      .def("rename_ref", released<Table, RefType, Text, Text>(&Table::rename_ref))
      .def("drop_ref", released<Table, RefType, Text>(&Table::drop_ref))
      .def("fast_forward", released<Table, Text, Text>(&Table::fast_forward))
      .def("rollback", released<Table, std::int64_t>(&Table::rollback))
      .def("rollback_to_time", released<Table, std::int64_t>(&Table::rollback_to_time))
      .def("cherry_pick", released<Table, std::int64_t>(&Table::cherry_pick))
      .def("publish", released<Table, Text>(&Table::publish))
      .def("compact", with_options<CompactOptions, Table>(&Table::compact))
      .def("expire", with_options<ExpireOptions, Table>(&Table::expire))
      .def("orphans", with_options<OrphanOptions, Table>(&Table::orphans))
      .def("maintain", with_options<MaintainOptions, Table>(&Table::maintain))
      .def("rewrite_manifests",
           [](Table& self) { return to_python(Call().run([&] { return self.rewrite_manifests(); })); })
      .def("begin", released<Table>(&Table::begin))
      .def("commit", released<Table>(&Table::commit))
      .def("abort", released<Table>(&Table::abort));
}

void bind_tasks(nb::module_& module, nb::class_<Table>& table) {
  table
      .def("plan_write",
           [](Table& self, Given given) {
             Keywords keywords(given);
             const auto options = keywords.take<WriteOptions>();
             return keywords.run([&] { return self.plan_write(options); });
           })
      .def(
          "commit_tasks",
          [](Table& self, Text plan, Texts messages, Text stream_id, std::optional<std::int64_t> epoch) {
            return to_python(Call().run([&] { return self.commit_tasks(plan, messages, stream_id, epoch); }));
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def("abort_tasks", released<Table, Text, Texts>(&Table::abort_tasks))
      .def("plan_compaction",
           [](Table& self, Given given) {
             Keywords keywords(given);
             const auto options = keywords.take<CompactOptions>();
             return keywords.run([&] { return self.plan_compaction(options); });
           })
      .def("commit_compaction",
           [](Table& self, Texts messages) {
             return to_python(Call().run([&] { return self.commit_compaction(messages); }));
           })
      .def("abort_compaction", released<Table, Texts>(&Table::abort_compaction));

  nb::class_<Worker>(module, "Worker")
      .def(nb::init<const Table&>())
      .def(nb::init<const Properties&>())
      .def("write",
           [](Worker& self, Text plan, nb::handle source, Given given) {
             Keywords keywords(given);
             const auto options = keywords.take<RunOptions>();
             Input input = keywords.input(source);
             return keywords.run([&] { return self.write(plan, std::move(input), options); });
           })
      .def("compact", [](Worker& self, Text task, Given given) {
        Keywords keywords(given);
        const auto options = keywords.take<RunOptions>();
        return keywords.run([&] { return self.compact(task, options); });
      });
  module.def("partition_hashes", [](Text plan, nb::handle rows) {
    return to_capsule(partition_hashes(plan, from_capsule(rows)));
  });
  module.def("tasks_per_partition", &tasks_per_partition);
}

void translate(const std::exception_ptr& failure, void* /*payload*/) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    const nb::object kinds = nb::module_::import_("calve.errors").attr("_BY_EXIT_CODE");
    const nb::object kind = kinds[nb::int_(static_cast<int>(error.code()))];
    PyErr_SetObject(kind.ptr(), to_python(error.what()).ptr());
  }
}

}  // namespace
}  // namespace calve::python

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's signature.
  using namespace calve;
  using namespace calve::python;
  nb::set_leak_warnings(false);  // Tables that are still open at exit are no leak.
  nb::register_exception_translator(translate);
  nb::enum_<RefType>(module, "RefType").value("branch", RefType::branch).value("tag", RefType::tag);
  nb::class_<Table> table(module, "Table");
  bind_catalog(module);
  bind_reading(table);
  bind_changing(table);
  bind_tasks(module, table);
  module.def("version", [] { return std::string(version()); });
  module.def("parse_bytes", [](Text text) { return parse_bytes(text); });
  module.def("parse_duration_ms", [](Text text) { return parse_duration_ms(text); });
  module.def("parse_time_ms", [](Text text) { return parse_time_ms(text); });
  module.def("format_rows", [](nb::handle capsule, Text format) {
    Call call;
    Rows rows = call.borrow(capsule);
    std::ostringstream out;
    call.run([&] { print_rows(std::move(rows), format, out); });
    return to_python(out.view());
  });
}
