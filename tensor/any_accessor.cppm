module;

#include <concepts>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include "tensor/status_macros.h"

export module weft.tensor.any_accessor;

export import weft.tensor.any_view;
import weft.tensor.convert;

export namespace weft {

// Any accessor of T behind one type, for code that cannot be a template. Each element costs a
// virtual call, so prefer a view in inner loops. As with a view, `const T` makes it read-only, and
// copies refer to the same elements. It keeps its accessor as Held says.
template <class T>
class AnyAccessor {
  class Elements;

 public:
  using value_type = std::remove_const_t<T>;

  // What indexing a writable one gives: it converts to the value, and can be assigned.
  class Reference {
   public:
    operator value_type() const { return elements_.Get(at_); }
    // NOLINTBEGIN(*-unconventional-assign-operator, bugprone-unhandled-self-assignment)
    const Reference& operator=(const value_type& value) const {
      elements_.Set(at_, value);
      return *this;
    }
    const Reference& operator=(const Reference& other) const { return *this = value_type(other); }
    // NOLINTEND(*-unconventional-assign-operator, bugprone-unhandled-self-assignment)

   private:
    friend AnyAccessor;
    Reference(Elements& elements, const Coordinates& at) : elements_(elements), at_(at) {}

    Elements& elements_;
    Coordinates at_;
  };

  template <class A>
    requires(!std::same_as<std::remove_cvref_t<A>, AnyAccessor>) && ReadableAccessor<A> &&
            std::same_as<ValueOf<A>, value_type> && (std::is_const_v<T> || WritableAccessor<A>)
  AnyAccessor(A&& accessor)  // NOLINT(bugprone-forwarding-reference-overload)
      : elements_(std::make_shared<Model<Held<A>>>(std::forward<A>(accessor))) {}

  // The elements of a view of any type, each read or written through ConvertElement.
  static absl::StatusOr<AnyAccessor> Converting(const AnyView& view)
    requires Element<T>
  {
    return VisitType(
        view.type(), [&]<class U>(std::type_identity<U>) -> absl::StatusOr<AnyAccessor> {
          using Stored = std::conditional_t<std::is_const_v<T>, const U, U>;
          WEFT_ASSIGN_OR_RETURN(const StridedView<Stored> typed, view.As<Stored>("view"));
          AnyAccessor converting;
          converting.elements_ = std::make_shared<Model<StridedView<Stored>>>(typed);
          return converting;
        });
  }

  const Shape& shape() const { return elements_->geometry.shape; }
  Layout layout() const { return elements_->geometry.layout; }
  const Padding& margin() const { return elements_->geometry.margin; }
  Footprint footprint() const { return elements_->Memory(); }

  inline auto operator[](const Coordinates& at) const {
    if constexpr (std::is_const_v<T>) {
      return elements_->Get(at);
    } else {
      return Reference(*elements_, at);
    }
  }
  inline auto operator()(std::integral auto... indices) const { return (*this)[{indices...}]; }

 private:
  class Elements {
   public:
    virtual ~Elements() = default;
    virtual value_type Get(const Coordinates& at) const = 0;
    virtual void Set(const Coordinates& at, const value_type& value) = 0;
    virtual Footprint Memory() const = 0;

    Geometry geometry;  // With strides only if the accessor has them.
  };

  template <class A>
  class Model final : public Elements {
   public:
    template <class B>
    explicit Model(B&& accessor)  // NOLINT(bugprone-forwarding-reference-overload)
        : accessor_(std::forward<B>(accessor)) {
      this->geometry = {accessor_.shape(), {}, LayoutOf(accessor_), MarginOf(accessor_)};
      if constexpr (StridedAccessor<A>) this->geometry.strides = accessor_.strides();
    }

    value_type Get(const Coordinates& at) const override {
      return Convert<value_type, ValueOf<A>>(std::as_const(accessor_)[at]);
    }

    void Set(const Coordinates& at, const value_type& value) override {
      if constexpr (!std::is_const_v<T>) accessor_[at] = Convert<ValueOf<A>, value_type>(value);
    }

    Footprint Memory() const override {
      if constexpr (StridedAccessor<A>) {
        return {reinterpret_cast<intptr_t>(accessor_.data()), this->geometry, sizeof(ValueOf<A>)};
      } else if constexpr (requires { accessor_.footprint(); }) {
        return accessor_.footprint();
      } else {
        static constexpr Geometry kNowhere;
        return {0, kNowhere, 1};
      }
    }

   private:
    template <class To, class From>
    static To Convert(const From& value) {
      if constexpr (std::same_as<To, From>) {
        return value;
      } else {
        return ConvertElement<To>(value);
      }
    }

    A accessor_;
  };

  AnyAccessor() = default;

  std::shared_ptr<Elements> elements_;
};

// Writable if the accessor is.
template <ReadableAccessor A>
AnyAccessor(A&&)
    -> AnyAccessor<std::conditional_t<WritableAccessor<A>, ValueOf<A>, const ValueOf<A>>>;

}  // namespace weft
