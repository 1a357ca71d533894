# Tests and benchmarks. The top-level Makefile includes this.

# With TOOLCHAIN, only the offload programs are built, by that compiler; see check-toolchains.
T := $(BUILD)/tests$(TOOLCHAIN:%=-%)
TEST_CC = $(CC)
TEST_CXX = $(CXX)
FC = gfortran
# Tests look at memory that the compiler would otherwise never allocate.
TEST_CFLAGS = $(COMMON_CFLAGS) -fno-builtin

STANDIN_SOURCES := $(call sources,tests/standin) $(addprefix shim/base/,guard.c image.c lines.c maps.c)
STANDIN := $(BUILD)/standin/13000/libcuda.so.1
STANDINS := $(foreach version,11020 12020 12040 13000,$(BUILD)/standin/$(version)/libcuda.so.1)

$(BUILD)/standin/%/libcuda.so.1: $(STANDIN_SOURCES) $(wildcard tests/standin/*.h) tests/kernels.h $(FLAGS_STAMP)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) -O1 -DSTANDIN_VERSION=$* -fPIC -shared -fvisibility=hidden \
		-Wl,-soname,libcuda.so.1,-Bsymbolic,-z,defs,-z,now -o $@ $(STANDIN_SOURCES)
	ln -sf $(@F) $(@D)/libcuda.so

KINDS := $(if $(filter 1,$(MANAGED)),managed) migrating pinned registered
LINK_DRIVER := -L$(dir $(STANDIN)) -Wl,--no-as-needed -l:libcuda.so.1

$(T)/%.o: tests/%.c $(FLAGS_STAMP)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) -MMD -MP -c -o $@ $<

HARNESS := $(addprefix $(T)/harness/,cases.o gpu.o whereabouts.o)
PRELOAD_TESTS := $(patsubst tests/%.c,$(T)/%,$(wildcard tests/preload/*.c))
$(PRELOAD_TESTS): %: %.o $(HARNESS) | $(STANDIN)
	$(CC) $(CFLAGS) $(VARIANT) -o $@ $^ $(LINK_DRIVER)
$(T)/preload/unharmed: VARIANT = -no-pie
$(T)/preload/unsafe_to_move: $(T)/programs/devices.lib.o | $(T)/programs/queues.lib.so $(T)/programs/needs_verbs.so
$(T)/preload/driver_generated: | $(T)/programs/data.lib.so

# CUDA 13 refuses GCC 12's default, sm_35.
OFFLOAD_ARCH ?= sm_80
OFFLOAD := -foffload=nvptx-none -foffload-options=nvptx-none=-misa=$(OFFLOAD_ARCH) -fno-pie -no-pie \
	-fcf-protection=none -fno-stack-protector
offload_model = $(if $(findstring omp,$1)$(findstring openmp,$1),-fopenmp,-fopenacc) $(OFFLOAD)
HAVE_OFFLOAD := $(wildcard $(shell $(CC) -print-file-name=accel/nvptx-none/mkoffload))
TEST_CXXFLAGS = -std=c++17 -I. -Wall -Wextra $(if $(WERROR),-Werror) $(CFLAGS)
TEST_FFLAGS = -Wall -Wno-uninitialized -Wno-maybe-uninitialized $(if $(WERROR),-Werror) $(CFLAGS) -J$(@D)

OFFLOAD_TESTS := $(patsubst tests/%.c,$(T)/%,$(wildcard tests/offload/*.c))
$(OFFLOAD_TESTS): $(T)/%: tests/%.c tests/offload/offload.h $(HARNESS) $(T)/harness/generator.o
	@mkdir -p $(@D)
	$(TEST_CC) $(TEST_CFLAGS) $(call offload_model,$(@F)) -o $@ $(filter %.c %.o,$^)

# Plain programs. In a name, .acc or .omp asks for offloading; Fortran ones end in -f.
program_flags = $(if $(findstring .acc,$1)$(findstring .omp,$1),$(call offload_model,$1))
programs_in = $(patsubst tests/%,$(T)/%,$(basename $(wildcard $1.c $1.cc)) $(patsubst %.f90,%-f,$(wildcard $1.f90)))
OFFLOAD_PROGRAMS := $(call programs_in,tests/programs/*.acc) $(call programs_in,tests/programs/*.omp)

$(T)/%: tests/%.c $(FLAGS_STAMP)
	@mkdir -p $(@D)
	$(TEST_CC) $(TEST_CFLAGS) $(call program_flags,$(@F)) -MMD -MP -MF $@.d -o $@ $< $(filter %.o,$^) $(LINK)

$(T)/%: tests/%.cc $(FLAGS_STAMP)
	@mkdir -p $(@D)
	$(TEST_CXX) $(TEST_CXXFLAGS) $(call program_flags,$(@F)) -o $@ $< $(filter %.o,$^) $(LINK)

$(T)/%-f: tests/%.f90 $(FLAGS_STAMP)
	@mkdir -p $(@D)
	$(FC) $(TEST_FFLAGS) $(call program_flags,$(@F)) -o $@ $(filter shim/%,$^) $<

$(T)/%.so: tests/%.c $(FLAGS_STAMP)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) -shared -fPIC -Wl,-soname,$(@F) -o $@ $(filter %.c,$^)

ifdef TOOLCHAIN
TOOLS := $(abspath build-toolchains/$(TOOLCHAIN))
TEST_CC = $(TOOLS)/cc
TEST_CXX = $(TOOLS)/c++
FC = $(TOOLS)/fc
endif
TOOLCHAIN_PROGRAMS = $(OFFLOAD_TESTS) $(OFFLOAD_PROGRAMS)
ifneq ($(findstring clang,$(TOOLCHAIN)),)
# The stand-in needs each region's host version as a function. clang has no OpenACC or Fortran.
CLANG_ARCH ?= sm_90
OFFLOAD = --offload-arch=$(CLANG_ARCH) $(if $(findstring /bench/,$@),-Wno-pass-failed,-Xarch_host -O0 -Wl,--opt-level=O2)
TOOLCHAIN_PROGRAMS = $(filter $(T)/offload/openmp% %.omp,$(OFFLOAD_TESTS) $(OFFLOAD_PROGRAMS))
endif

P := $(T)/programs
PROGRAMS := $(addprefix $(P)/,demo every_hook choose_device choose_device-by-library plugin_host operators \
	operators-own operators.so kind_of kind_of-cudaHostRegister kind_of-io_uring_register_buffers) $(patsubst tests/%.c,$(T)/%.so,$(wildcard tests/programs/*.lib.c))

DRIVER_USERS := $(addprefix $(P)/,demo choose_device every_hook kind_of exchange.mpi)
$(DRIVER_USERS): $(T)/harness/gpu.o | $(STANDIN)
$(DRIVER_USERS): LINK = $(LINK_DRIVER)
$(P)/choose_device: $(P)/choose_device.lib.o
$(P)/plugin_host: LINK = -rdynamic
$(P)/exchange.mpi: private CC = mpicc
$(P)/deepbound.lib.so $(P)/scopes.lib.so: tests/harness/gpu.c
$(P)/api-f: shim/api/umshim.f90

$(P)/choose_device-by-library: $(P)/choose_device.o $(T)/harness/gpu.o $(P)/choose_device.lib.so | $(STANDIN)
	$(CC) -o $@ $^ -Wl,-rpath,'$$ORIGIN' $(LINK_DRIVER)

$(P)/needs_verbs.so: tests/programs/queues.lib.c
	@mkdir -p $(@D)/verbs
	$(CC) -shared -fPIC -Wl,-soname,libibverbs.so.1 -o $(@D)/verbs/libibverbs.so.1 $<
	$(CC) -shared -Wl,--no-as-needed,-rpath,'$$ORIGIN/verbs' -o $@ $(@D)/verbs/libibverbs.so.1

$(P)/kind_of-%: tests/programs/kind_of.c $(T)/harness/gpu.o | $(STANDIN)
	$(CC) $(TEST_CFLAGS) -DIMPORT=$* -o $@ $^ $(LINK_DRIVER)

$(P)/operators-own: VARIANT = -DOWN_OPERATORS -Wno-sized-deallocation -Wno-mismatched-new-delete
$(P)/operators.so: VARIANT = -shared -fPIC
$(P)/operators-own $(P)/operators.so: tests/programs/operators.cc $(FLAGS_STAMP)
	@mkdir -p $(@D)
	$(CXX) $(TEST_CXXFLAGS) $(VARIANT) -o $@ $<

NVCC ?= nvcc
NVCC_FLAGS ?= -O2 -arch=all-major
CUDA_LIBRARIES = $(dir $(realpath $(shell command -v $(NVCC))))../lib64
RUNTIME_TESTS := $(addprefix $(T)/gpu/runtime-,static shared per-thread)
$(T)/gpu/runtime-shared: VARIANT = -cudart shared -Xlinker -rpath=$(CUDA_LIBRARIES)
$(T)/gpu/runtime-per-thread: VARIANT = -default-stream per-thread
$(RUNTIME_TESTS): tests/gpu/runtime.cu
	@mkdir -p $(@D)
	$(NVCC) $(NVCC_FLAGS) $(VARIANT) -o $@ $<

UNIT_TESTS := $(addprefix $(T)/unit/,plain thread address)
$(T)/unit/thread: VARIANT = -fsanitize=thread
$(T)/unit/address: VARIANT = -fsanitize=address,undefined -fno-sanitize-recover=all
$(UNIT_TESTS): $(wildcard tests/unit/*) $(wildcard $(addsuffix *,$(sort $(dir $(CORE_SOURCES))))) \
	$(wildcard shim/placement/history.*) $(JEMALLOC)
	@mkdir -p $(@D)
	$(CC) $(subst CHECKED=0,CHECKED=1,$(COMMON_CFLAGS)) -O1 $(VARIANT) -o $@ $(filter %.c %.o,$^) $$(pkg-config --libs check)

# The cases run on this; the suites run on the product itself.
.PHONY: checked-library
checked-library:
	$(MAKE) BUILD=$(BUILD)/checked MANAGED=$(MANAGED) CHECKED=1 all

# ThreadSanitizer must be first to define the C library's functions, so here the library has other
# names for its own. The cases are linked to those, and it hands over to the sanitizer's.
.PHONY: sanitized-cases linked-cases
sanitized-cases: $(STANDIN) $(P)/data.lib.so
	$(MAKE) BUILD=$(BUILD)/sanitized MANAGED=$(MANAGED) CHECKED=1 LTO= CFLAGS='-O1 -g -fsanitize=thread' \
		LINK_DRIVER='$(LINK_DRIVER)' linked-cases
	ln -sfn ../tests/programs $(BUILD)/sanitized/programs

RENAMED := $(shell sed -n 's/^NEXT(\(.*\))$$/\1/p' shim/base/next.def) mmap64 reallocarray freopen64
$(BUILD)/libumshim-linked.so: $(call objects,$(LIBRARY_SOURCES)) $(JEMALLOC)
	$(LD) -r -o $@.o $^
	$(OBJCOPY) $(foreach name,$(RENAMED),--redefine-sym $(name)=__wrap_$(name)) $@.o
	$(CC) $(CFLAGS) -shared -Wl,-Bsymbolic-functions,--version-script=shim/exports.map -o $@ $@.o

$(BUILD)/preload/%: $(T)/preload/%.o $(HARNESS) $(BUILD)/libumshim-linked.so
	@mkdir -p $(@D)
	$(CC) $(RENAMED:%=-Wl,--wrap=%) -o $@ $(abspath $^) -l:libtsan_preinit.o -ltsan $(LINK_DRIVER)

SANITIZED := $(shell grep -l 'CASE.*".*sanitized' tests/preload/*.c)
linked-cases: $(SANITIZED:tests/%.c=$(BUILD)/%)
.SECONDARY: $(SANITIZED:tests/%.c=$(T)/%.o)

# What needs a compiler that is missing is skipped, and says so.
if_present = $(if $(shell command -v $1),$2)
TESTS = $(PRODUCT) checked-library $(PRELOAD_TESTS) $(PROGRAMS) $(call if_present,mpicc,$(P)/exchange.mpi) \
	$(call if_present,$(FC),$(P)/api-f $(if $(HAVE_OFFLOAD),$(OFFLOAD_TESTS) $(OFFLOAD_PROGRAMS)))

.PHONY: check check-gpu check-emulated test-programs gpu-programs demo lint
test-programs: $(TESTS) sanitized-cases $(STANDINS) $(UNIT_TESTS)
gpu-programs: $(TESTS) $(call if_present,$(NVCC),$(RUNTIME_TESTS))

# ONLY=pattern picks tests by name. The sanitizers cannot cope with recent kernels' wide address
# randomization.
check: test-programs
	for unit in $(if $(ONLY),,$(UNIT_TESTS)); do \
		LD_LIBRARY_PATH=$(dir $(STANDIN)) setarch -R $$unit || exit; \
	done
	tests/run standin $(BUILD) '$(KINDS)' '$(ONLY)'

check-gpu: gpu-programs
	$(BUILD)/umrun --doctor
	tests/run gpu $(BUILD) '$(KINDS)' '$(ONLY)'

TOOLCHAINS = gcc-13 gcc-14 gcc-15 clang-19
.PHONY: toolchain-programs offload-programs check-toolchains
offload-programs: $(TOOLCHAIN_PROGRAMS)
toolchain-programs: $(PRODUCT) checked-library $(STANDIN)
	for name in $(TOOLCHAINS); do \
		scripts/unpack-toolchain $$name build-toolchains/$$name && $(MAKE) TOOLCHAIN=$$name offload-programs || exit; \
	done

# The offload tests as other compilers build them. DRIVER=gpu runs them on hardware.
DRIVER = standin
check-toolchains: toolchain-programs
	for name in $(TOOLCHAINS); do \
		echo $$name && TOOLCHAIN=$$name tests/run $(DRIVER) $(BUILD) '$(KINDS)' '$(ONLY)' || exit; \
	done

# For a cross build; EMULATOR runs its programs.
check-emulated: $(BUILD)/libumshim.so $(STANDINS) $(PRELOAD_TESTS)
	EMULATOR='$(EMULATOR)' tests/run standin $(BUILD) '$(KINDS)' '$(ONLY)'

demo: $(PRODUCT) $(P)/demo
	scripts/demo $(BUILD)

lint:
	scripts/lint $(DEFINES)
