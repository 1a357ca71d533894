# Benchmarks. tests/rules.mk has the pattern rules.

B := $(T)/bench
BENCH_SHARED := $(B)/bench.o $(T)/harness/gpu.o

$(B)/heap $(B)/driver $(B)/managed $(B)/solver.acc: $(BENCH_SHARED)
$(B)/whole: $(T)/harness/gpu.o

$(B)/regions.acc $(B)/regions.omp: tests/bench/regions.c $(BENCH_SHARED)
	$(TEST_CC) $(TEST_CFLAGS) $(call offload_model,$(@F)) -o $@ $^

$(B)/transfers $(B)/kernels: $(B)/%: tests/bench/%.cu
	@mkdir -p $(@D)
	$(NVCC) $(NVCC_FLAGS) -I. -o $@ $<

.PHONY: bench bench-gpu bench-programs gpu-bench-programs
bench-programs: $(PRODUCT) $(addprefix $(B)/,heap whole new_delete temporaries-f)
gpu-bench-programs: $(PRODUCT) $(B)/driver $(B)/managed $(B)/whole \
	$(call if_present,$(NVCC),$(B)/transfers $(B)/kernels) \
	$(if $(HAVE_OFFLOAD),$(B)/regions.acc $(B)/regions.omp $(B)/solver.acc $(B)/stencil.acc-f)

# Once make check-toolchains has unpacked it.
ifneq ($(wildcard build-toolchains/clang-19/cc),)
.PHONY: clang-bench-programs
gpu-bench-programs: clang-bench-programs
clang-bench-programs:
	$(MAKE) TOOLCHAIN=clang-19 $(BUILD)/tests-clang-19/bench/regions.omp
endif

bench: bench-programs
	tests/bench/run cpu $(BUILD) '' '$(ONLY)'

bench-gpu: gpu-bench-programs
	$(BUILD)/umrun --doctor
	tests/bench/run gpu $(BUILD) '$(KINDS)' '$(ONLY)'
