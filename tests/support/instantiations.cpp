#define SUPPORT_EXTERN
#include "support/instantiations.hpp"
