#include "opwell/schema.h"

#include <ios>

#include "common/shape.h"
#include "common/status.h"

namespace opwell {

std::string AttrText(const AttrValue& value) {
  return std::visit(
      []<class T>(const T& held) {
        if constexpr (std::is_same_v<T, std::string>) {
          return Quoted(held);
        } else if constexpr (std::is_same_v<T, std::vector<int64_t>>) {
          return ShapeText(held);
        } else {
          return Text(std::boolalpha, held);
        }
      },
      value);
}

}  // namespace opwell
