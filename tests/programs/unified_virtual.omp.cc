// A region calls a virtual function of an object that the host has made, as only the CPU can.
#include <memory>

#if __GNUC__ >= 13 || defined(__clang__)
#pragma omp requires unified_shared_memory
#endif

namespace {

struct Shape {
    virtual ~Shape() = default;
    virtual int sides() const {
        return 0;
    }
};

struct Triangle : Shape {
    int sides() const override {
        return 3;
    }
};

} // namespace

int main(int arguments, char **) {
    std::unique_ptr<Shape> owner =
        arguments > 1 ? std::make_unique<Shape>() : std::make_unique<Triangle>();
    int (Shape::*volatile method)() const = &Shape::sides;
    const Shape *shape = owner.get();
    int sides = 0;
#pragma omp target map(from : sides)
    sides = (shape->*method)();
    return sides != 3;
}
