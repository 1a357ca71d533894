// Usage: transfers malloc|pinned up|down|both MIB ROUNDS
// An ordinary CUDA program that copies. Prints the GB/s of its median cudaMemcpy.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

int main(int count, char **arguments) {
    if (count != 5)
        return 2;
    std::string direction = arguments[2];
    size_t bytes = std::stoul(arguments[3]) << 20;
    std::vector<double> seconds(std::stoul(arguments[4]));
    void *host = nullptr;
    void *device = nullptr;
    if (arguments[1] == std::string("pinned"))
        cudaMallocHost(&host, bytes);
    else
        host = std::malloc(bytes);
    std::memset(host, 1, bytes);
    cudaMalloc(&device, bytes);
    for (double &taken : seconds) {
        auto began = std::chrono::steady_clock::now();
        if (direction != "down")
            cudaMemcpy(device, host, bytes, cudaMemcpyHostToDevice);
        if (direction != "up")
            cudaMemcpy(host, device, bytes, cudaMemcpyDeviceToHost);
        cudaDeviceSynchronize();
        taken = std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
    }
    std::sort(seconds.begin(), seconds.end());
    std::printf("%.6g\n", static_cast<double>(bytes) / seconds[seconds.size() / 2] / 1e9);
    return cudaGetLastError() != cudaSuccess;
}
