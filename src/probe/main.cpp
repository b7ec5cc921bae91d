#include <csignal>

#include "probe/session.h"
#include "support/os/process.h"

namespace {

volatile std::sig_atomic_t interrupted = 0;

// The first signal lets the present case end, so that the results so far are kept.
void interrupt(int signal) {
  interrupted = 1;
  std::signal(signal, SIG_DFL);
}

}  // namespace

int main(int count, char** arguments) {
  std::signal(SIGINT, interrupt);
  std::signal(SIGTERM, interrupt);
  ly::ignore_broken_pipes();  // A reader of the table that leaves must not cost the files.
  return ly::probe::run_command(ly::program_arguments(count, arguments), {},
                                [] { return interrupted != 0; });
}
