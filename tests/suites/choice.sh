# shellcheck shell=bash
# What auto chooses for a program's imports and a machine's devices, and what it says.

REGISTERED=2 MANAGED=4

# Usage: with_device PATH COMMAND...
with_device() {
    mkdir -p "$SCRATCH${1%/*}"
    touch "$SCRATCH$1"
    LD_PRELOAD="$PROGRAMS/devices.lib.so ${LD_PRELOAD:-}" "${@:2}"
}

use_auto() {
    [[ $KIND == managed ]] || skip "needs managed memory"
    unset UMSHIM_MEMORY
}

test_a_program_that_registers_memory_starts_with_host_memory() {
    use_auto
    exits 0 "$UMRUN" "$PROGRAMS/kind_of"
    same "$(cat out err)" "$MANAGED $MANAGED"
    exits 0 "$UMRUN" "$PROGRAMS/kind_of-cudaHostRegister"
    same "$(cat out)" "$REGISTERED $MANAGED"
    one_line_matching 'the program registers memory itself; UMSHIM_MEMORY=managed' err
    exits 0 "$UMRUN" --memory managed "$PROGRAMS/kind_of-cudaHostRegister"
    same "$(cat out err)" "$MANAGED $MANAGED"
    exits 0 "$UMRUN" --doctor "$PROGRAMS/kind_of-cudaHostRegister"
    holds 'the program registers memory itself' out
}

test_memory_that_linux_may_pin_is_not_managed() {
    use_auto
    exits 0 "$UMRUN" "$PROGRAMS/kind_of-io_uring_register_buffers"
    holds '^\([25]\) \1$' out
    exits 0 with_device /dev/video3 "$UMRUN" "$PROGRAMS/kind_of"
    holds '^\([25]\) \1$' out
}

test_the_doctor_tells_of_rdma() {
    use_auto
    exits 0 with_device /dev/infiniband/uverbs0 "$UMRUN" --doctor "$PROGRAMS/kind_of"
    holds 'will be managed memory' out
    holds 'there is an RDMA device' out
    exits 0 with_device /dev/infiniband/uverbs0 "$UMRUN" --doctor python3
    holds 'will be registered memory' out
    holds 'may yet load a library' out
    needs "$PROGRAMS/exchange.mpi" mpicc
    exits 0 with_device /dev/infiniband/uverbs0 "$UMRUN" --doctor "$PROGRAMS/exchange.mpi"
    holds 'will not move them: libmpi.* may hand them to an RDMA device' out
    holds 'passed: .* registered memory' out
}

test_the_doctor_tries_what_managed_memory_rests_on() {
    use_auto
    exits 0 "$UMRUN" --doctor
    holds 'right after calloc, copies, forks, reuse and a reset' out
    exits 1 env STANDIN_DIRTY=1 "$UMRUN" --doctor
    holds 'FAILED: with managed memory calloc does not read as zero; set UMSHIM_MEMORY=registered' out
}

test_the_doctor_tells_of_shared_page_tables() {
    use_auto
    exits 0 env STANDIN_PAGEABLE=1 STANDIN_HOST_PAGE_TABLES=1 "$UMRUN" --doctor
    holds "the GPU uses the CPU's page tables" out
    holds 'passed: .* unregistered memory' out
}
