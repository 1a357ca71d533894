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

# CUDA 13 refuses GCC 12's default, sm_35.
OFFLOAD_ARCH ?= sm_80
OFFLOAD := -foffload=nvptx-none -foffload-options=nvptx-none=-misa=$(OFFLOAD_ARCH) -fno-pie -no-pie \
	-fcf-protection=none -fno-stack-protector
offload_model = $(if $(findstring omp,$1)$(findstring openmp,$1),-fopenmp,-fopenacc) $(OFFLOAD)
HAVE_OFFLOAD := $(wildcard $(shell $(CC) -print-file-name=accel/nvptx-none/mkoffload))
FC = gfortran
TEST_CXXFLAGS = -std=c++17 -I. -Wall -Wextra $(if $(WERROR),-Werror) $(CFLAGS)
TEST_FFLAGS = -Wall -Wno-uninitialized -Wno-maybe-uninitialized $(if $(WERROR),-Werror) $(CFLAGS) -J$(@D)

OFFLOAD_TESTS := $(patsubst tests/%.c,$(T)/%,$(wildcard tests/offload/*.c))
$(OFFLOAD_TESTS): $(T)/%: tests/%.c tests/offload/offload.h $(T)/harness/cases.o $(T)/harness/gpu.o
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $(call offload_model,$(@F)) -o $@ $(filter %.c %.o,$^)

# Plain programs. In a name, .acc or .omp asks for offloading; Fortran ones end in -f.
program_flags = $(if $(findstring .acc,$1)$(findstring .omp,$1),$(call offload_model,$1))
programs_in = $(patsubst tests/%,$(T)/%,$(basename $(wildcard $1.c $1.cc)) $(patsubst %.f90,%-f,$(wildcard $1.f90)))
OFFLOAD_PROGRAMS := $(call programs_in,tests/programs/*.acc) $(call programs_in,tests/programs/*.omp)

$(T)/%: tests/%.c $(FLAGS_STAMP)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $(call program_flags,$(@F)) -MMD -MP -MF $@.d -o $@ $< $(filter %.o,$^) $(LINK)

$(T)/%: tests/%.cc $(FLAGS_STAMP)
	@mkdir -p $(@D)
	$(CXX) $(TEST_CXXFLAGS) $(call program_flags,$(@F)) -o $@ $< $(filter %.o,$^) $(LINK)

$(T)/%-f: tests/%.f90 $(FLAGS_STAMP)
	@mkdir -p $(@D)
	$(FC) $(TEST_FFLAGS) $(call program_flags,$(@F)) -o $@ $(filter shim/%,$^) $<

.PHONY: preload-tests
preload-tests: $(PRODUCT) $(STANDINS) $(PRELOAD_TESTS) $(OFFLOAD_TESTS) $(OFFLOAD_PROGRAMS)
