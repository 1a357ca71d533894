# shellcheck shell=bash
# Open MPI, with umrun inside the launcher and outside it.

# Usage: ranks_exchange COMMAND...
ranks_exchange() {
    needs "$PROGRAMS/exchange.mpi" mpicc
    export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
    export OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo
    export UMSHIM_LOG=error STANDIN_DEVICES=4 STANDIN_LOG=$PWD/driver.log
    exits 0 "$@" "$PROGRAMS/exchange.mpi"
    same "$(grep -c right out)" 4
    for rank in 0 1 2 3; do
        served "rank-$rank.json" "$KIND"
    done
    [[ $DRIVER == standin ]] || return 0
    same "$(cut -d ' ' -f 1 driver.log | sort -u)" exchange.mpi
    same "$(grep context driver.log | sort | uniq -c | awk '{ printf "%s on %s ", $1, $4 }')" '2 on 0 2 on 1 2 on 2 2 on 3 '
}

each_umrun_inside_mpirun() {
    ranks_exchange mpirun -n 4 "$UMRUN" --stats=rank-%r.json
}

each_umrun_outside_mpirun() {
    ranks_exchange "$UMRUN" --stats=rank-%r.json mpirun -n 4
}
