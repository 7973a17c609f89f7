# make            builds build/espalier and libespalier, or names the packages that are missing
# make demo       trains and prunes a detector on a synthetic orchard    (these three install
# make test       runs the tests                                          the missing packages,
# make sanitize   runs them under ASan and UBSan, in build-sanitize/      and say so first)
# make test-arm   builds for aarch64, in build-arm/, and runs the kernel tests under qemu
# make test-threads   runs the tests of the loader's threads under TSan
# make fuzz       runs each parser under libFuzzer for FUZZ_SECONDS; fuzz-short is the seeded run of CI
# make lint       checks format and style; FILES="..." limits it
# make install    installs in PREFIX (/usr/local), under DESTDIR if that is set; make uninstall undoes it
# make deb        builds a Debian package
# make bundle     packs it, with its libraries, for a machine where nothing can be installed
# Settings: DNNL=0 (convolutions without oneDNN), CUDA=0, MPI=0, BUILD=folder, CFLAGS, CC, V=1 (show the commands),
# ONLY="cfg prune" (run only these tests).

VERSION := 0.1.0
BUILD ?= build
DNNL ?= 1
CFLAGS ?= -O2 -g
DRY_RUN := $(findstring n,$(firstword -$(MAKEFLAGS)))
ifeq ($(MAKELEVEL)$(filter clean,$(MAKECMDGOALS)),0)
MAKEFLAGS += -j$(shell nproc) --no-print-directory
endif

# Packages come first, while this file is being read, because pkg-config is asked about them below.
GOALS := $(or $(MAKECMDGOALS),all)
PACKAGE_ACTION := $(if $(DRY_RUN),check,$(if $(filter demo test sanitize test-arm test-threads fuzz fuzz-short,$(GOALS)),install,check))
PACKAGE_GROUPS := build $(if $(filter 1x86_64,$(DNNL)$(shell uname -m)),dnnl) $(if $(filter test sanitize test-threads,$(GOALS)),test) \
	$(if $(filter fuzz fuzz-short,$(GOALS)),fuzz) \
	$(if $(filter demo test sanitize bundle,$(GOALS)),fonts) $(if $(filter test-arm,$(GOALS)),arm) $(filter deb,$(GOALS))
ifneq ($(filter-out clean uninstall,$(GOALS)),)
$(shell CC='$(firstword $(CC))' scripts/packages.sh $(PACKAGE_ACTION) $(PACKAGE_GROUPS) >&2)
ifneq ($(.SHELLSTATUS),0)
$(error cannot build without these packages)
endif
endif

# Debian prefers OpenBLAS's pthread build where both are installed, and its threads fight OpenMP's.
OPENBLAS_FOLDER := $(wildcard $(PKG_CONFIG_SYSROOT_DIR)/usr/lib/$(shell $(CC) -print-multiarch 2>/dev/null)/openblas-openmp)
PKG_CONFIG := PKG_CONFIG_PATH='$(PKG_CONFIG_PATH)$(OPENBLAS_FOLDER:%=:%/pkgconfig)' pkg-config

MODULES := glib-2.0 jansson libxml-2.0 libpng libjpeg libexif libwebp libtiff-4 yaml-0.1 libzip pangocairo openblas zlib
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Werror
PREPROCESS := -std=c11 -D_GNU_SOURCE -DESPALIER_VERSION='"$(VERSION)"' -I. \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(MODULES) 2>/dev/null))
COMPILE = $(CC) $(PREPROCESS) $(WARNINGS) -fopenmp -fno-math-errno -fno-trapping-math -fPIC -fvisibility=hidden $(CFLAGS) -MMD -MP
LIBRARIES := -Wl,--as-needed $(shell $(PKG_CONFIG) --libs $(MODULES) 2>/dev/null) -lcsv -fopenmp -lm \
	$(addprefix -Xlinker -rpath=,$(OPENBLAS_FOLDER))

include nn/backend/cpu/cpu.mk
include nn/backend/cuda/cuda.mk
include cluster/cluster.mk
include nn/formats/onnx/onnx.mk
include tests/cuda/shim.mk

SOURCES := $(wildcard base/*.c data/*.c data/*/*.c nn/*.c nn/graph/*.c nn/ops/*.c nn/blocks/*.c nn/passes/*.c \
	nn/formats/*.c nn/backend/*.c nn/backend/reference/*.c infer/*.c prune/*.c train/*.c jobs/*.c jobs/*/*.c)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(CPU_OBJECTS) $(ONNX_OBJECTS)
TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/test_*.c))
CHOSEN_TESTS := $(if $(ONLY),$(ONLY:%=$(BUILD)/tests/test_%),$(TESTS))
TEST_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/support/*.c))
PROGRAM_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard cli/*.c))

.DEFAULT_GOAL := all
.PHONY: all bundle demo test sanitize test-arm lint clean FORCE
.DELETE_ON_ERROR:
ifneq ($(V),1)
.SILENT:
endif

all: $(BUILD)/espalier $(PLUGIN) $(MPI_PLUGIN)

# Each of these files holds settings and is touched only when they change, so that what they affect is rebuilt.
$(BUILD)/compile.settings: export SETTINGS := $(COMPILE)
$(BUILD)/link.settings: export SETTINGS := $(OBJECTS) $(PROGRAM_OBJECTS) $(TEST_SUPPORT) $(LIBRARIES)
$(BUILD)/compile.settings $(BUILD)/link.settings $(BUILD)/cuda.settings: FORCE
	@mkdir -p $(@D)
	@echo "$$SETTINGS" | cmp -s - $@ || echo "$$SETTINGS" > $@

$(OBJECTS) $(PROGRAM_OBJECTS) $(TEST_SUPPORT) $(TESTS:=.o): $(BUILD)/compile.settings

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	@echo "compile $<"
	$(COMPILE) -c $< -o $@

include library/library.mk
include tests/faults/faults.mk

$(BUILD)/core.a: $(OBJECTS)
$(BUILD)/support.a: $(TEST_SUPPORT)
$(BUILD)/core.a $(BUILD)/support.a: $(BUILD)/link.settings
	@rm -f $@
	@$(AR) qcsT $@ $(filter %.o,$^)

# The program finds its cfgs from its own place.
$(BUILD)/cfg:
	@mkdir -p $(@D)
	ln -sfnr cfg $@

$(BUILD)/espalier: $(PROGRAM_OBJECTS) $(BUILD)/core.a | $(BUILD)/cfg
	@echo "link $@"
	$(CC) $(CFLAGS) $^ $(LIBRARIES) -o $@

$(TESTS): %: %.o $(BUILD)/support.a $(BUILD)/core.a
	$(CC) $(CFLAGS) $(filter %.o,$^) $(filter %.a,$^) $(LIBRARIES) -lcmocka -o $@

test: $(BUILD)/espalier $(MPI_PLUGIN) $(CHOSEN_TESTS)
	@ESPALIER=$(BUILD)/espalier scripts/run_tests.sh $(CHOSEN_TESTS)

ARM_ROOT := $(abspath $(BUILD)-arm/sysroot)
ARM_FOLDERS := $(addprefix $(ARM_ROOT),/usr/lib/aarch64-linux-gnu /lib/aarch64-linux-gnu)
test-arm:
	scripts/arm_sysroot.sh $(ARM_ROOT)
	PKG_CONFIG_SYSROOT_DIR=$(ARM_ROOT) PKG_CONFIG_PATH= QEMU_LD_PREFIX=$(ARM_ROOT) EMULATOR=qemu-aarch64 QEMU_CPU=cortex-a72 \
	PKG_CONFIG_LIBDIR=$(ARM_ROOT)/usr/lib/aarch64-linux-gnu/pkgconfig:$(ARM_ROOT)/usr/share/pkgconfig \
		$(MAKE) test BUILD=$(BUILD)-arm DNNL=0 CUDA=0 MPI=0 ONLY='$(or $(ONLY),kernels cpu)' \
		CC='aarch64-linux-gnu-gcc --sysroot=$(ARM_ROOT) $(ARM_FOLDERS:%=-Wl,-rpath-link=%)'

bundle: all
	@scripts/bundle.sh $(BUILD) espalier-$(VERSION)-$(shell uname -m)

demo: $(BUILD)/espalier $(if $(wildcard /dev/nvidiactl),$(PLUGIN))
	@scripts/demo.sh $(BUILD)

# Line numbers are all that the reports need. char is unsigned, as on Arm, so that the tests run with both kinds.
sanitize: export LSAN_OPTIONS := suppressions=$(CURDIR)/tests/leaks.supp:print_suppressions=0
sanitize: export UBSAN_OPTIONS := print_stacktrace=1
sanitize:
	@$(MAKE) test BUILD=$(BUILD)-sanitize \
		CFLAGS='-O1 -g1 -funsigned-char -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all'

include tests/fuzz/fuzz.mk
include packaging/install.mk

ifneq ($(filter lint,$(GOALS)),)
include scripts/lint.mk
endif

clean:
	rm -rf $(BUILD) $(BUILD)-sanitize $(BUILD)-arm

-include $(shell find $(BUILD) -name sysroot -prune -o -name '*.d' -print 2>/dev/null)
