#include "data_path.h"

namespace ly::testing {

std::string data_path(const std::string& relative) { return LY_TEST_DIR "/" + relative; }

}  // namespace ly::testing
