// Usage: kernels WORKLOAD malloc|device MIB
// CUDA programs written for unified memory, and the same with cudaMalloc and copies by hand. Each
// checks its result, and prints the milliseconds of a step.
#include "shim/api/umshim.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

namespace {

bool by_hand;

void require(bool condition, const char *what) {
    if (condition)
        return;
    std::fprintf(stderr, "kernels: %s (%s)\n", what, cudaGetErrorString(cudaGetLastError()));
    std::exit(1);
}

void wait() {
    require(cudaDeviceSynchronize() == cudaSuccess, "a kernel failed");
}

template <typename Work> double milliseconds(Work work) {
    auto began = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - began)
        .count();
}

// The mean, so that moves that recur now and then are counted.
template <typename Step> double steady(int warm_steps, int steps, Step step) {
    for (int i = 0; i < warm_steps; i++)
        step();
    wait();
    return milliseconds([&] {
               for (int i = 0; i < steps; i++)
                   step();
               wait();
           }) /
           steps;
}

// An array that starts as i % 100. By hand it has a pinned copy and a device copy.
struct Array {
    size_t count;
    float *host = nullptr, *gpu = nullptr;

    explicit Array(size_t bytes) : count(bytes / sizeof(float)) {
        if (by_hand) {
            require(!cudaMallocHost(&host, bytes) && !cudaMalloc(&gpu, bytes), "no memory");
        } else {
            gpu = host = static_cast<float *>(std::malloc(bytes));
            require(umshim_kind(host) > UMSHIM_KIND_UNREGISTERED,
                    "the shim does not own the array");
        }
        for (size_t i = 0; i < count; i++)
            host[i] = static_cast<float>(i % 100);
    }

    void upload(size_t first, size_t length) const {
        if (by_hand)
            cudaMemcpy(gpu + first, host + first, length * sizeof(float), cudaMemcpyHostToDevice);
    }

    void download(size_t first, size_t length) const {
        if (by_hand)
            cudaMemcpy(host + first, gpu + first, length * sizeof(float), cudaMemcpyDeviceToHost);
    }

    float at(size_t index) const {
        download(index, 1);
        return host[index];
    }
};

unsigned blocks_for(size_t count) {
    return static_cast<unsigned>((count + 255) / 256);
}

__device__ size_t thread_index() {
    return blockIdx.x * size_t{256} + threadIdx.x;
}

__global__ void add_one(float4 *values, size_t count) {
    if (size_t i = thread_index(); i < count) {
        float4 v = values[i];
        values[i] = {v.x + 1, v.y + 1, v.z + 1, v.w + 1};
    }
}

void add_one_to(const Array &array, size_t count) {
    add_one<<<blocks_for(count / 4), 256>>>(reinterpret_cast<float4 *>(array.gpu), count / 4);
}

__global__ void triad(double *a, const double *b, const double *c, size_t count) {
    if (size_t i = thread_index(); i < count)
        a[i] = b[i] + 0 * c[i];
}

__global__ void relax(float *to, const float *from, size_t side) {
    size_t i = thread_index() + side;
    if (i < side * side - side)
        to[i] = (from[i - 1] + from[i + 1] + from[i - side] + from[i + side]) / 4;
}

// Enough steps for about a fifth of a second on the GPU.
int steps_for(size_t bytes) {
    return static_cast<int>(std::clamp<size_t>((size_t{300} << 30) / bytes, 1, 20000));
}

double stream(size_t bytes) {
    Array a(bytes), b(bytes), c(bytes);
    for (const Array *each : {&a, &b, &c})
        each->upload(0, each->count);
    double time = steady(5, steps_for(bytes), [&] {
        triad<<<blocks_for(bytes / 8), 256>>>(reinterpret_cast<double *>(a.gpu),
                                              reinterpret_cast<double *>(b.gpu),
                                              reinterpret_cast<double *>(c.gpu), bytes / 8);
    });
    require(a.at(1001) == 1, "a wrong result");
    return time;
}

double stencil(size_t bytes, bool halos) {
    auto side = static_cast<size_t>(std::sqrt(static_cast<double>(bytes / sizeof(float))));
    Array grids[] = {Array(side * side * sizeof(float)), Array(side * side * sizeof(float))};
    for (const Array &grid : grids)
        grid.upload(0, grid.count);
    size_t step = 0;
    double time = steady(20, steps_for(bytes), [&] {
        const Array &to = grids[step % 2];
        relax<<<blocks_for(side * side), 256>>>(to.gpu, grids[++step % 2].gpu, side);
        if (!halos)
            return;
        wait();
        size_t inner[] = {side, (side - 2) * side};
        size_t outer[] = {(side - 1) * side, 0};
        for (int edge = 0; edge < 2; edge++) {
            to.download(inner[edge], side);
            std::memcpy(to.host + outer[edge], to.host + inner[edge], side * sizeof(float));
            to.upload(outer[edge], side);
        }
    });
    float middle = grids[0].at(side * side / 2);
    require(middle > 0 && middle < 99, "a wrong result");
    return time;
}

// The first kernel after the CPU has written every page, or the CPU reading a word of every page.
// By hand it is the copy alone.
double move(size_t bytes, bool back) {
    std::vector<double> times;
    Array array(bytes);
    for (int round = 0; round < 7; round++) {
        for (size_t i = 0; i < array.count; i += 1024)
            array.host[i] = 1;
        double up = milliseconds([&] {
            array.upload(0, array.count);
            add_one_to(array, 1024);
            wait();
        });
        // So that the stay on the GPU pays, and the array is sent again.
        for (int i = 0; i < 40; i++) {
            add_one_to(array, array.count);
            wait();
        }
        float sum = 0;
        double down = milliseconds([&] {
            array.download(0, array.count);
            for (size_t i = 0; i < array.count && (!by_hand || !i); i += 1024)
                sum += array.host[i];
        });
        require(sum > 0 && array.host[array.count - 1024] == 41, "a wrong result");
        times.push_back(back ? down : up);
    }
    std::sort(times.begin(), times.end());
    return times[times.size() / 2];
}

// From the first turn on, so that what the shim spends on learning is counted.
double turns(size_t bytes) {
    Array array(bytes);
    Array warming(1 << 21);
    add_one_to(warming, warming.count);
    int steps = static_cast<int>(std::clamp<size_t>((size_t{4} << 30) / bytes, 20, 10000));
    double time = steady(0, steps, [&] {
        add_one_to(array, array.count);
        wait();
        for (size_t i = 0; i < array.count; i++)
            array.host[i] += 1;
    });
    require(array.at(0) == 2.F * static_cast<float>(steps), "a wrong result");
    return time;
}

double six_arrays(size_t bytes) {
    std::vector<Array> arrays;
    for (int i = 0; i < 6; i++)
        arrays.emplace_back(bytes / 6);
    double time = steady(0, 40, [&] {
        for (const Array &each : arrays)
            add_one_to(each, each.count);
    });
    for (const Array &each : arrays)
        require(each.at(0) == 40 && each.at(each.count / 400 * 400 - 100) == 40, "a wrong result");
    return time;
}

} // namespace

int main(int count, char **arguments) {
    require(count == 4, "see the usage");
    std::string name = arguments[1];
    by_hand = arguments[2] == std::string("device");
    auto bytes = static_cast<size_t>(std::stod(arguments[3]) * (1 << 20));
    cudaFree(nullptr);
    double time = name == "stream"                       ? stream(bytes)
                  : name == "stencil" || name == "halos" ? stencil(bytes, name == "halos")
                  : name == "up" || name == "back"       ? move(bytes, name == "back")
                  : name == "turns"                      ? turns(bytes)
                                                         : six_arrays(bytes);
    std::printf("%.6g\n", time);
}
