// Comparing our declarations of a vendor's functions with the vendor's own.
#pragma once

#include <type_traits>

template <class A, class B>
constexpr bool kPassedAlike =
    sizeof(A) == sizeof(B) && std::is_pointer_v<A> == std::is_pointer_v<B>;

template <class R, class... A, class S, class... B>
bool Agree(R (*theirs)(A...), S (*)(B...)) {
  static_assert(kPassedAlike<R, S> && (kPassedAlike<A, B> && ...));
  return theirs != nullptr;
}
