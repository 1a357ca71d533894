# Tests and benchmarks. The top-level Makefile includes this.

T := $(BUILD)/tests
# Tests look at memory that the compiler would otherwise never allocate.
TEST_CFLAGS = $(COMMON_CFLAGS) -fno-builtin

STANDIN_SOURCES := $(call sources,tests/standin) shim/base/image.c
STANDIN := $(BUILD)/standin/13000/libcuda.so.1
STANDINS := $(foreach version,11020 12020 12040 13000,$(BUILD)/standin/$(version)/libcuda.so.1)

$(BUILD)/standin/%/libcuda.so.1: $(STANDIN_SOURCES) $(wildcard tests/standin/*.h) tests/kernels.h $(FLAGS_STAMP)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) -O1 -DSTANDIN_VERSION=$* -fPIC -shared -fvisibility=hidden \
		-Wl,-soname,libcuda.so.1,-Bsymbolic,-z,defs -o $@ $(STANDIN_SOURCES)

KINDS := $(if $(filter 1,$(MANAGED)),managed) pinned registered
LINK_DRIVER := -L$(dir $(STANDIN)) -Wl,--no-as-needed -l:libcuda.so.1

$(T)/%.o: tests/%.c $(FLAGS_STAMP)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) -MMD -MP -c -o $@ $<

PRELOAD_TESTS := $(patsubst tests/%.c,$(T)/%,$(wildcard tests/preload/*.c))
$(PRELOAD_TESTS): %: %.o $(T)/harness/cases.o $(T)/harness/gpu.o | $(STANDIN)
	$(CC) $(CFLAGS) -o $@ $^ $(LINK_DRIVER)

.PHONY: preload-tests
preload-tests: $(PRODUCT) $(STANDINS) $(PRELOAD_TESTS)
