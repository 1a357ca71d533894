// The CUDA runtime's view, built with its static, shared and per-thread forms. Usage: runtime CASE.
// "kernel", "pointers" and "reach" need unified memory; the rest must pass without the shim too.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <numeric>
#include <string>
#include <thrust/device_vector.h>
#include <thrust/sort.h>
#include <vector>

namespace {

using Words = std::vector<unsigned>;
constexpr size_t count = 4 << 20;
constexpr size_t bytes = count * sizeof(unsigned);

void check_at(int line, bool holds, const char *text) {
    if (!holds) {
        std::printf("line %d: %s\n", line, text);
        std::exit(1);
    }
}

void ok_at(int line, cudaError_t error) {
    check_at(line, error == cudaSuccess, cudaGetErrorString(error));
}

#define CHECK(condition) check_at(__LINE__, condition, #condition)
#define OK(call) ok_at(__LINE__, call)

struct Node {
    Node *next;
    unsigned *words;
};

__global__ void add_one(unsigned *words, size_t n) {
    size_t i = blockIdx.x * size_t{blockDim.x} + threadIdx.x;
    if (i < n)
        words[i]++;
}

__global__ void add_one_to_each(Node first) {
    for (const Node *node = &first; node; node = node->next)
        node->words[threadIdx.x]++;
}

void launch(unsigned *words, size_t n, cudaStream_t stream = nullptr) {
    add_one<<<static_cast<unsigned>(n / 256 + 1), 256, 0, stream>>>(words, n);
}

Words counting(unsigned from, size_t n = count) {
    Words words(n);
    std::iota(words.begin(), words.end(), from);
    return words;
}

unsigned *on_device() {
    unsigned *device = nullptr;
    OK(cudaMalloc(&device, bytes));
    return device;
}

void add_one_in_place(unsigned *words, size_t n) {
    std::iota(words, words + n, 1);
    launch(words, n);
    OK(cudaDeviceSynchronize());
    CHECK(Words(words, words + n) == counting(2, n));
}

void kernel() {
    auto *words = static_cast<unsigned *>(std::malloc(bytes));
    add_one_in_place(words, count);
    std::free(words);
}

void pointers() {
    Node *first = nullptr;
    for (int i = 0; i < 50; i++)
        first = new (std::malloc(1 << 16))
            Node{first, static_cast<unsigned *>(std::calloc(1 << 16, 4))};
    add_one_to_each<<<1, 100>>>(*first);
    OK(cudaDeviceSynchronize());
    for (const Node *node = first; node; node = node->next)
        CHECK(node->words[99] == 1 && node->words[100] == 0);
}

void reach() {
    static unsigned global[100000];
    unsigned local[1000];
    add_one_in_place(global, std::size(global));
    add_one_in_place(local, std::size(local));
    add_one_in_place(Words(1024).data(), 1024);
}

void copies() {
    const Words expected = counting(2);
    unsigned *device = on_device();
    for (int form = 0; form < 3; form++) {
        auto copy = [form](void *to, const void *from, cudaMemcpyKind kind) {
            return form == 2 ? cudaMemcpy2DAsync(to, 4096, from, 4096, 4096, bytes / 4096, kind)
                             : cudaMemcpyAsync(to, from, bytes, form ? cudaMemcpyDefault : kind);
        };
        Words source = counting(1);
        Words destination(count);
        OK(copy(device, source.data(), cudaMemcpyHostToDevice));
        std::fill(source.rbegin(), source.rend(), 0);
        launch(device, count);
        OK(copy(destination.data(), device, cudaMemcpyDeviceToHost));
        CHECK(destination.back() == expected.back() && destination == expected);
    }
}

void registration() {
    Words words = counting(1);
    cudaPointerAttributes attributes{};
    unsigned *mapped = nullptr;
    OK(cudaPointerGetAttributes(&attributes, words.data()));
    CHECK(attributes.type == cudaMemoryTypeUnregistered);
    OK(cudaHostRegister(words.data(), bytes, cudaHostRegisterMapped));
    CHECK(cudaHostRegister(words.data(), bytes, 0) == cudaErrorHostMemoryAlreadyRegistered);
    OK(cudaPointerGetAttributes(&attributes, words.data()));
    CHECK(attributes.type == cudaMemoryTypeHost);
    OK(cudaHostGetDevicePointer(&mapped, words.data(), 0));
    launch(mapped, count);
    OK(cudaHostUnregister(words.data()));
    CHECK(words == counting(2));
    CHECK(cudaHostUnregister(words.data()) == cudaErrorHostMemoryNotRegistered);
}

// Also destroyed after the runtime has shut down.
Words survivor = counting(7);

void reset() {
    unsigned *device = on_device();
    OK(cudaMemcpy(device, survivor.data(), bytes, cudaMemcpyHostToDevice));
    OK(cudaDeviceReset());
    CHECK(survivor == counting(7) && cudaFree(device) != cudaSuccess);
    cudaGetLastError();
    copies();
}

void allocate_in_callback(void *words) {
    *static_cast<Words *>(words) = counting(3, 4 * count);
}

void capture() {
    cudaStream_t stream = nullptr;
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    unsigned *device = on_device();
    Words replaced = counting(0);
    OK(cudaStreamCreate(&stream));
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    Words words = counting(1, 3 * count);
    OK(cudaMemcpyAsync(device, words.data(), bytes, cudaMemcpyHostToDevice, stream));
    launch(device, count, stream);
    OK(cudaLaunchHostFunc(stream, allocate_in_callback, &replaced));
    OK(cudaMemcpyAsync(words.data(), device, bytes, cudaMemcpyDeviceToHost, stream));
    OK(cudaStreamEndCapture(stream, &graph));
    OK(cudaGraphInstantiate(&executable, graph));
    OK(cudaGraphLaunch(executable, stream));
    OK(cudaStreamSynchronize(stream));
    CHECK(Words(words.begin(), words.begin() + count) == counting(2) && replaced[5] == 8);
}

// Its kernels take structs whose padding holds whatever was on the stack.
void library() {
    Words words = counting(0);
    std::reverse(words.begin(), words.end());
    thrust::device_vector<unsigned> device(words.begin(), words.end());
    thrust::sort(device.begin(), device.end());
    thrust::copy(device.begin(), device.end(), words.begin());
    CHECK(words == counting(0));
}

} // namespace

int main(int argument_count, char **arguments) {
    const std::map<std::string, void (*)()> cases = {{"kernel", kernel},
                                                     {"pointers", pointers},
                                                     {"reach", reach},
                                                     {"copies", copies},
                                                     {"registration", registration},
                                                     {"reset", reset},
                                                     {"capture", capture},
                                                     {"library", library}};
    CHECK(argument_count == 2);
    int pageable = 0;
    OK(cudaDeviceGetAttribute(&pageable, cudaDevAttrPageableMemoryAccess, 0));
    if (arguments[1] == std::string("pageable"))
        return pageable ? 0 : 1;
    cases.at(arguments[1])();
    std::puts("right");
}
