// The commands that move branches and tags.

#include "calve/units.h"
#include "cli/console.h"
#include "cli/session.h"
#include "cli/shared_options.h"

namespace calve::cli {
namespace {

Retention to_retention(const Arguments& arguments) {
  return {.min_snapshots_to_keep = arguments.small_number("--min-snapshots-to-keep"),
          .max_snapshot_age_ms = arguments.parsed("--max-snapshot-age", parse_duration_ms),
          .max_ref_age_ms = arguments.parsed("--max-ref-age", parse_duration_ms)};
}

RefOptions to_ref_options(const Arguments& arguments) {
  return {arguments.number("--snapshot"), arguments.text("--from-ref"), to_retention(arguments)};
}

Command ref_command(RefType type) {
  const bool is_branch = type == RefType::branch;
  const std::string noun = is_branch ? "branch" : "tag";
  const Options target{{"--snapshot", "ID", "The snapshot to point at (default: the head of main)"},
                       {"--from-ref", "REF", "Point at the head of this branch or tag"}};
  Options retention{{"--max-ref-age", "AGE", "Expiry drops the " + noun + " when its snapshot is this old"}};
  if (is_branch) {
    retention.push_back({"--min-snapshots-to-keep", "N", "Expiry keeps at least this many of its snapshots"});
    retention.push_back({"--max-snapshot-age", "AGE", "Expiry keeps its snapshots for this long"});
  }
  Command command{.name = noun,
                  .summary = is_branch ? "Create, move and drop branches" : "Create, move and drop tags",
                  .examples = {noun + " create db.t audit --max-ref-age 30d", noun + " drop db.t audit"}};
  using Action = std::function<void(Table&, const std::string&, const Arguments&)>;
  const auto add = [&](const std::string& verb, const std::string& summary, const std::string& done,
                       const Options& more, const Action& action) {
    command.subcommands.push_back(
        {verb,
         summary,
         {},
         concat({{table_argument(), {"NAME", "", "The " + noun, Option::one}}, more}),
         [=](Session& session, const Arguments& arguments) {
           const std::string name = arguments.text("NAME");
           action(session.table(arguments), name, arguments);
           session.report(JsonObject().text(noun, name), done + " " + noun + " " + for_terminal(name));
         }});
  };
  add("create", "Create it", "created", concat({target, retention}),
      [type](Table& table, const std::string& name, const Arguments& arguments) {
        table.create_ref(type, name, to_ref_options(arguments));
      });
  add("replace", "Point it at another snapshot", "replaced", concat({target, retention}),
      [type](Table& table, const std::string& name, const Arguments& arguments) {
        table.replace_ref(type, name, to_ref_options(arguments));
      });
  if (is_branch) {
    add("fast-forward", "Move it to the head of a ref that descends from it", "fast-forwarded",
        {{"TO", "", "That ref", Option::one}},
        [](Table& table, const std::string& name, const Arguments& arguments) {
          table.fast_forward(name, arguments.text("TO"));
        });
  }
  add("retain", "Set its retention", "set the retention of", retention,
      [type](Table& table, const std::string& name, const Arguments& arguments) {
        table.retain_ref(type, name, to_retention(arguments));
      });
  add("rename", "Give it another name", "renamed", {{"NEW_NAME", "", "That name", Option::one}},
      [type](Table& table, const std::string& name, const Arguments& arguments) {
        table.rename_ref(type, name, arguments.text("NEW_NAME"));
      });
  add("drop", "Drop it", "dropped", {},
      [type](Table& table, const std::string& name, const Arguments&) { table.drop_ref(type, name); });
  return command;
}

void report_head(Session& session, std::int64_t snapshot) {
  session.report(JsonObject().number("snapshot_id", snapshot),
                 "main is at snapshot " + std::to_string(snapshot));
}

void rollback(Session& session, const Arguments& arguments) {
  if (arguments.given.size() != 2) bad_usage("rollback takes either a snapshot or --as-of");
  const auto time_ms = arguments.parsed("--as-of", parse_time_ms);
  const auto snapshot = arguments.number(arguments.has("SNAPSHOT") ? "SNAPSHOT" : "--snapshot");
  Table& table = session.table(arguments);
  report_head(session, time_ms ? table.rollback_to_time(*time_ms) : table.rollback(*snapshot));
}

}  // namespace

std::vector<Command> ref_commands() {
  return {
      ref_command(RefType::branch),
      ref_command(RefType::tag),
      {"publish",
       "Commit a staged write to main",
       {"write db.t new.csv --wap-id run-7", "publish db.t --wap-id run-7"},
       {table_argument(), {"--wap-id", "ID", "The id that it was staged under", Option::one}},
       [](Session& session, const Arguments& arguments) {
         report_head(session, session.table(arguments).publish(arguments.text("--wap-id")));
       }},
      {"rollback",
       "Move main back to an earlier snapshot",
       {"rollback db.t 4358109269398116506", "rollback db.t --as-of 2h"},
       {table_argument(),
        {"SNAPSHOT", "", "An ancestor of main"},
        {"--snapshot", "ID", "The same"},
        {"--as-of", "TIME", "The last snapshot before this time or age"}},
       rollback},
      {"cherry-pick",
       "Apply a snapshot's changes to main",
       {"cherry-pick db.t 4358109269398116506"},
       {table_argument(), {"SNAPSHOT", "", "Its id", Option::one}},
       [](Session& session, const Arguments& arguments) {
         report_head(session, session.table(arguments).cherry_pick(*arguments.number("SNAPSHOT")));
       }},
  };
}

}  // namespace calve::cli
