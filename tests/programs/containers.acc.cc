// C++ containers in OpenACC regions. With "deep" it maps their data by hand; without, it needs
// unified memory.
#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

namespace {

constexpr int count = 100000;

struct Fields {
    std::vector<double> position = std::vector<double>(count, 1.0);
    std::vector<double> velocity = std::vector<double>(count, 2.0);

    void move_mapped() {
        double *x = position.data();
        const double *v = velocity.data();
#pragma acc parallel loop copy(x [0:count]) copyin(v [0:count])
        for (int i = 0; i < count; i++)
            x[i] += v[i];
    }
};

void move_unified(Fields &fields) {
#pragma acc parallel loop copy(fields)
    for (int i = 0; i < count; i++)
        fields.position[static_cast<size_t>(i)] += fields.velocity[static_cast<size_t>(i)];
}

} // namespace

int main(int argument_count, char **arguments) {
    Fields fields;
    for (int step = 0; step < 3; step++)
        if (argument_count > 1 && std::string(arguments[1]) == "deep")
            fields.move_mapped();
        else
            move_unified(fields);
    bool right = std::count(fields.position.begin(), fields.position.end(), 7.0) == count;
    std::puts(right ? "right" : "wrong");
    return right ? 0 : 1;
}
