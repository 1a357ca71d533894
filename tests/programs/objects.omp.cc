// Usage: objects [mapped]; member functions and lambdas in target regions, with or without clauses.
#include <cstdio>
#include <memory>
#include <vector>

namespace {

constexpr int count = 100000;

class Field {
public:
    explicit Field(bool maps) : storage(count, 1), values(storage.data()), mapped(maps) {}

    void scale() {
        if (mapped) {
#pragma omp target teams distribute parallel for map(values [0:count])
            for (int i = 0; i < count; i++)
                values[i] *= factor;
            return;
        }
#pragma omp target teams distribute parallel for
        for (int i = 0; i < count; i++)
            values[i] *= factor;
    }

    void shift() {
        double *own = values;
        auto add = [own](int i) { own[i] += 1; };
#pragma omp target data map(own [0:count]) if (mapped)
#pragma omp target teams distribute parallel for
        for (int i = 0; i < count; i++)
            add(i);
    }

    bool holds(double value) const {
        return values == storage.data() && storage == std::vector<double>(count, value);
    }

private:
    std::vector<double> storage;
    double *values;
    double factor = 3;
    bool mapped;
};

} // namespace

int main(int arguments, char **) {
    Field on_stack(arguments > 1);
    auto on_heap = std::make_unique<Field>(arguments > 1);
    for (Field *field : {&on_stack, on_heap.get()}) {
        field->scale();
        field->shift();
    }
    std::puts(on_stack.holds(4) && on_heap->holds(4) ? "right" : "wrong");
}
