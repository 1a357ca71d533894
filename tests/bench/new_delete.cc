// Usage: new_delete THREADS; prints the nanoseconds of a small new and delete.
#include <array>
#include <chrono>
#include <cstdio>
#include <memory>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr size_t pairs = 10000000;

void replace_blocks() {
    std::array<std::unique_ptr<char[]>, 64> blocks;
    uint32_t random = 1;
    for (size_t step = 0; step < pairs; step++) {
        random = random * 1664525 + 1013904223;
        blocks[step % blocks.size()].reset(new char[16 + (random >> 23)]);
    }
}

} // namespace

int main(int count, char **arguments) {
    std::vector<char> large(1 << 20);
    std::vector<std::thread> threads(count > 1 ? std::stoul(arguments[1]) - 1 : 0);
    auto began = std::chrono::steady_clock::now();
    for (auto &thread : threads)
        thread = std::thread(replace_blocks);
    replace_blocks();
    for (auto &thread : threads)
        thread.join();
    std::chrono::duration<double, std::nano> taken = std::chrono::steady_clock::now() - began;
    std::printf("%.6g\n", taken.count() / pairs);
}
