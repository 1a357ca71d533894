# Targets: all, check, check-gpu, bench, bench-gpu, demo, lint, install, uninstall, dist, deb, clean.
#   MANAGED=0   leaves out managed memory, for shared GPUs where it is not allowed; the build
#               remembers that until MANAGED=1
#   CHECKED=1   asserts the lock order and other invariants; the tests make such a build
#   BUILD=dir   keeps a build apart

VERSION := 0.1.0
# Not from the environment, where conda and others set BUILD for their own use.
BUILD = build
FLAGS_STAMP := $(BUILD)/obj/flags
# Or a plain `make install` would bring managed memory back.
ifndef MANAGED
MANAGED := $(if $(findstring UMSHIM_MANAGED=0,$(file <$(FLAGS_STAMP))),0,1)
endif
$(if $(filter 0 1,$(MANAGED)),,$(error MANAGED is '$(MANAGED)', and must be 0 or 1))
CHECKED = 0

CFLAGS ?= -O2 -g
LTO ?= -flto=auto
LD := $(shell $(CC) -print-prog-name=ld)
OBJCOPY ?= $(shell $(CC) -print-prog-name=objcopy)
JEMALLOC_ARCHIVE ?= $(shell $(CC) -print-file-name=libjemalloc_pic.a)

WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wcast-qual -Wundef -Wstrict-prototypes \
	-Wmissing-prototypes -Wno-missing-field-initializers $(if $(WERROR),-Werror)
DEFINES := -D_GNU_SOURCE -DUMSHIM_MANAGED=$(MANAGED) -DUMSHIM_CHECKED=$(CHECKED) -DUMSHIM_VERSION='"$(VERSION)"'
COMMON_CFLAGS = -std=gnu11 -I. $(DEFINES) $(WARNINGS) $(CPPFLAGS) $(CFLAGS)
# The compiler must assume nothing about the allocation functions that are being defined.
SHIM_CFLAGS = $(COMMON_CFLAGS) $(LTO) -fPIC -fvisibility=hidden -ftls-model=initial-exec \
	-fno-semantic-interposition -fno-builtin-malloc -fno-builtin-calloc -fno-builtin-free \
	-fno-builtin-realloc -fasynchronous-unwind-tables -fdata-sections -falign-functions=64
HARDENING := -Wl,-z,defs,-z,relro,-z,now

sources = $(wildcard $(addsuffix /*.c,$1) $(addsuffix /*.S,$1))
objects = $(patsubst %,$(BUILD)/obj/%.o,$(basename $1))

KIND_SOURCES := $(call sources,cuda $(addprefix shim/,base process observe driver blocks migrating managed kinds))
CORE_SOURCES := $(KIND_SOURCES) $(call sources,shim/heap)
LIBRARY_SOURCES := $(CORE_SOURCES) $(call sources,$(addprefix shim/,hostmem placement launch fork offload offload/gomp offload/llvm report hook))
LAUNCHER_SOURCES := $(KIND_SOURCES) $(call sources,shim/cli)
JEMALLOC := $(BUILD)/obj/private-jemalloc.o
PRODUCT := $(BUILD)/libumshim.so $(BUILD)/umshim-launcher $(BUILD)/umrun

.PHONY: all clean FORCE
.DELETE_ON_ERROR:

all: $(PRODUCT)

# Changes whenever the flags do, so that a MANAGED=0 build never holds an object from another.
$(FLAGS_STAMP): export STAMP = $(CC) $(SHIM_CFLAGS) $(LDFLAGS)
$(FLAGS_STAMP): FORCE
	@mkdir -p $(@D)
	@[ "$$STAMP" = "$$(cat $@ 2>/dev/null)" ] || printf '%s\n' "$$STAMP" >$@

$(BUILD)/obj/%.o: %.c $(FLAGS_STAMP)
	@mkdir -p $(@D)
	$(CC) $(SHIM_CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/obj/%.o: %.S $(FLAGS_STAMP)
	@mkdir -p $(@D)
	$(CC) -c -o $@ $<

$(JEMALLOC): scripts/privatize-jemalloc $(FLAGS_STAMP)
	LD='$(LD)' OBJCOPY='$(OBJCOPY)' $< '$(JEMALLOC_ARCHIVE)' $@

# Each mapping, and each page touched, slows every process start: hence the sorting and the one
# segment for code and constants.
$(BUILD)/libumshim.so: $(call objects,$(LIBRARY_SOURCES)) $(JEMALLOC) shim/exports.map
	$(CC) $(SHIM_CFLAGS) -shared $(HARDENING) -Wl,-soname,libumshim.so,-Bsymbolic-functions \
		-Wl,--version-script=shim/exports.map,--sort-section=alignment,-z,noseparate-code $(LDFLAGS) -o $@ $(filter %.o,$^)

$(BUILD)/umshim-launcher: $(call objects,$(LAUNCHER_SOURCES))
	$(CC) $(SHIM_CFLAGS) $(HARDENING) $(LDFLAGS) -o $@ $^

$(BUILD)/umrun: $(BUILD)/umshim-launcher
	ln -sf umshim-launcher $@

clean:
	rm -rf $(BUILD)

include tests/rules.mk tests/bench/rules.mk
include scripts/install.mk
-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
