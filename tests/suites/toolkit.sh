# shellcheck shell=bash
# The project's own declarations of the driver's ABI, against the toolkit's cuda.h.

structs() {
    local launch=('grid[0]=gridDimX' 'grid[1]=gridDimY' 'grid[2]=gridDimZ' 'block[0]=blockDimX'
        'block[1]=blockDimY' 'block[2]=blockDimZ' shared_bytes=sharedMemBytes)
    local side=(x=XInBytes y=Y type=MemoryType host=Host device=Device array=Array pitch=Pitch)
    pair CUmemLocation type id
    pair CUmemAllocationProp type exportable_as=requestedHandleTypes location \
        windows_only=win32HandleMetaData flags=allocFlags
    pair CUmemAccessDesc location flags
    copy CUDA_MEMCPY2D CUmemcpy2DSide "${side[*]}" width=WidthInBytes height=Height
    copy CUDA_MEMCPY3D=CUDA_MEMCPY3D_PEER CUmemcpy3DSide "${side[*]} z=Z level=LOD context=Context height=Height" \
        width=WidthInBytes height=Height depth=Depth
    pair CUmemcpy3DOperand type pointer=op.ptr.ptr row_length=op.ptr.rowLength \
        layer_height=op.ptr.layerHeight hint=op.ptr.locHint
    pair CUDA_MEMCPY3D_BATCH_OP from=src to=dst width=extent.width height=extent.height \
        depth=extent.depth access_order=srcAccessOrder flags
    pair CUmemcpyAttributes access_order=srcAccessOrder from_hint=srcLocHint to_hint=dstLocHint flags
    pair CUlaunchConfig "${launch[@]}" stream=hStream attributes=attrs attribute_count=numAttrs
    pair CUDA_KERNEL_NODE_PARAMS function=func "${launch[@]}" parameters=kernelParams extra kernel=kern context=ctx
    pair CUDA_HOST_NODE_PARAMS function=fn data=userData
    pair CUDA_LAUNCH_PARAMS function "${launch[@]}" stream=hStream parameters=kernelParams
    pair CUDA_CONDITIONAL_NODE_PARAMS handle type count=size bodies=phGraph_out context=ctx
    pair CUDA_MEMCPY_NODE_PARAMS flags reserved context=copyCtx copy=copyParams
    pair CUgraphNodeParams copy=memcpy type reserved=reserved0 room=reserved1 kernel host.function=host.fn \
        host.data=host.userData child=graph.graph conditional reserved_last=reserved2
    pair CUDA_RESOURCE_DESC type=resType pointer=res.linear.devPtr pointer=res.pitch2D.devPtr \
        room=res.reserved.reserved flags
    pair CUstreamBatchMemOpParams type=operation address=waitValue.address value=waitValue.value64 \
        flags=writeValue.flags alias=waitValue.alias 'room=pad[5]'
}

# Usage: pair STRUCT MEMBER...; each is OURS=THEIRS, or one name if they agree.
pair() {
    local member members=
    for member in "${@:2}"; do members+="MEMBER(${1%=*}, ${member%=*}, ${member#*=}) "; done
    echo "${1%=*}" >>listed
    echo "${1#*=} STRUCT(${1%=*}, ${1#*=}, $members)"
}

# Usage: copy STRUCT SIDE 'MEMBER...' MEMBER...; cuda.h spells out a side twice, with src and dst.
copy() {
    local member sides=()
    for member in $3; do sides+=("from.${member/=/=src}" "to.${member/=/=dst}"); done
    echo "$2" >>listed
    pair "$1" "${sides[@]}" "${@:4}"
}

preprocess() {
    gcc -E -P -I"$SOURCE" -D_GNU_SOURCE -DUMSHIM_MANAGED=1 -DUMSHIM_CHECKED=0 -x c "$@" | tr '\n' ' '
}

# Usage: checks LEAST; reads lines of a name and its check, and prints those that cuda.h can answer.
checks() {
    awk -v least="$1" 'NR == FNR { known[$1]; next }
        !($1 in known) { absent = absent " " $1; next }
        { found++; $1 = ""; print $0 ";" }
        END {
            if (found >= least && found >= 0.8 * FNR) exit
            print "only " found + 0 " checked; not in cuda.h:" absent >"/dev/stderr"
            exit 1
        }' known -
}

test_the_declarations_match_cuda_h() {
    local header=${CUDA_HOME:-/usr/local/cuda}/include/cuda.h
    [[ -f $header ]] || skip "needs the CUDA toolkit's cuda.h; set CUDA_HOME"
    (($(awk '/^#define CUDA_VERSION / { print $3 + 0 }' "$header") >= 12080)) || skip "needs cuda.h 12.8 or later"
    needs g++
    # Otherwise it declares only the newest version of each call.
    printf '#define __CUDA_API_VERSION_INTERNAL\n#include "%s"\n' "$header" >checks.cc
    g++ -E -P -dD checks.cc | grep -v '^#\(define\|undef\) cu' | grep -oE '\w+' | sort -u >known

    grep -v '^#include\|^#pragma' "$SOURCE/cuda/abi.h" | preprocess - >abi
    # abi.h shortens the names of the CU_MEMHOSTREGISTER flags.
    {
        grep -oP '\benum\b[^;{]*\{\K[^}]*' abi | grep -oP '(^|,)\s*\K\w+'
        grep -oP '^#define \KCU\w+(?= )' "$SOURCE/cuda/abi.h"
    } | sed -E 's/.*/& CONSTANT(&, &)/; s/(^|, )CU_MEMHOST_/\1CU_MEMHOSTREGISTER_/g; s/\(CU/(our_CU/' >constants

    structs >pairs
    grep -oP '\b(struct|union)\b[^;{]*(\{([^{}]|(?2))*\})[^;]*' abi | awk '{ print $NF }' | sort -u >defined
    sort -u listed | diff - defined || fail "the list in tests/suites/toolkit.sh is not abi.h's structs"

    preprocess '-DCALL(member, name, need, parameters)=name parameters;' "$SOURCE/cuda/calls.def" |
        grep -oP '\w[^;]*' >calls
    # cuGraphExecUpdate_v2 shares the body of version 1, and so has a spare last parameter.
    preprocess "$SOURCE"/shim/hook/cu_*.c | grep -oP '"default"\)\)\) CUresult \Kcu\w+ *\([^;{]*' |
        sed -E '/^cuGraphExecUpdate_v2\b/s/,[^,]*$/)/' >hooks
    nm -D --defined-only "$BUILD/libumshim.so" | grep -o ' cu[A-Z]\w*' | tr -d ' ' | sort >exported
    same "hooks not found:$(grep -o '^\w*' hooks | sort | comm -13 - exported | xargs)" "hooks not found:"
    sed -Ei 's/\bCU/our_CU/g; s/\buintptr_t\b/Word/g; s/^(\w+)(.*)/\1 FUNCTION(\1, \2)/' calls hooks

    {
        sed 's/\bCU/our_CU/g; /#pragma once/d' "$SOURCE/cuda/abi.h"
        printf '#include "tests/toolkit/compare.h"\nint main() {\n'
        checks 70 <constants
        checks 8 <pairs
        checks 50 <calls
        checks 140 <hooks
        echo '}'
    } >>checks.cc
    g++ -std=c++17 -I"$SOURCE" -o compare checks.cc
    exits 0 ./compare
    is_empty out
}
