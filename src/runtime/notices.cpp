#include "runtime/notices.h"

#include <cstdio>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "runtime/message_text.h"
#include "support/format.h"
#include "support/os/fork.h"

namespace ly::runtime {
namespace {

struct Noticed {
  ForkSafeMutex mutex;
  std::set<std::pair<std::string, int>> lines;
};

Noticed& noticed() {
  static Noticed& all = *new Noticed;  // A daemon thread may launch while the process exits.
  return all;
}

}  // namespace

void give_notice(const Message& message, const Bits* values, std::string_view kernel) {
  const SourceLocation& where = message.where;
  const std::lock_guard lock(noticed().mutex);
  if (!noticed().lines.emplace(where.file, where.line).second) return;
  std::string text;
  append_message(text, message, values);
  const std::string line =
      strf("{}:{}: warning: {} (in kernel '{}')\n", where.file, where.line, text, kernel);
  std::fputs(line.c_str(), stderr);
}

void forget_notices() {
  const std::lock_guard lock(noticed().mutex);
  noticed().lines.clear();
}

}  // namespace ly::runtime
