# make            builds build/espalier, or names the packages that are missing
# make demo       trains and prunes a detector on a synthetic orchard    (these three install
# make test       runs the tests                                          the missing packages,
# make sanitize   runs them under ASan and UBSan, in build-sanitize/      and say so first)
# make lint       checks format and style; FILES="..." limits it
# make bundle     packs it, with its libraries, for a machine where nothing can be installed
# Settings: DNNL=0 (convolutions without oneDNN), CUDA=0, BUILD=folder, CFLAGS, CC, V=1 (show the commands).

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
PACKAGE_ACTION := $(if $(DRY_RUN),check,$(if $(filter demo test sanitize,$(GOALS)),install,check))
PACKAGE_GROUPS := build $(if $(filter 1x86_64,$(DNNL)$(shell uname -m)),dnnl) $(if $(filter test sanitize,$(GOALS)),test) \
	$(if $(filter demo test sanitize bundle,$(GOALS)),fonts)
ifneq ($(GOALS),clean)
$(shell CC='$(firstword $(CC))' scripts/packages.sh $(PACKAGE_ACTION) $(PACKAGE_GROUPS) >&2)
ifneq ($(.SHELLSTATUS),0)
$(error cannot build without these packages)
endif
endif

# Debian prefers OpenBLAS's pthread build where both are installed, and its threads fight OpenMP's.
OPENBLAS_FOLDER := $(wildcard /usr/lib/$(shell $(CC) -print-multiarch 2>/dev/null)/openblas-openmp)
PKG_CONFIG := PKG_CONFIG_PATH='$(PKG_CONFIG_PATH)$(OPENBLAS_FOLDER:%=:%/pkgconfig)' pkg-config

MODULES := glib-2.0 jansson libxml-2.0 libpng libjpeg libexif libwebp libtiff-4 stb yaml-0.1 libzip pangocairo openblas zlib
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Werror
PREPROCESS := -std=c11 -D_GNU_SOURCE -DESPALIER_VERSION='"$(VERSION)"' -I. \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(MODULES) 2>/dev/null))
COMPILE = $(CC) $(PREPROCESS) $(WARNINGS) -fopenmp -fno-math-errno -fno-trapping-math -fPIC -fvisibility=hidden $(CFLAGS) -MMD -MP
LIBRARIES := -Wl,--as-needed $(shell $(PKG_CONFIG) --libs $(MODULES) 2>/dev/null) -lcsv -fopenmp -lm \
	$(addprefix -Xlinker -rpath=,$(OPENBLAS_FOLDER))

include nn/backend/cpu/cpu.mk
include nn/backend/cuda/cuda.mk
include nn/formats/onnx/onnx.mk
include tests/cuda/shim.mk

SOURCES := $(wildcard base/*.c data/*.c data/*/*.c nn/*.c nn/graph/*.c nn/ops/*.c nn/blocks/*.c nn/passes/*.c \
	nn/formats/*.c nn/backend/*.c nn/backend/reference/*.c infer/*.c prune/*.c train/*.c jobs/*.c jobs/*/*.c)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(CPU_OBJECTS) $(ONNX_OBJECTS)
TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/test_*.c))
TEST_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/support/*.c))
PROGRAM_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard cli/*.c))

.DEFAULT_GOAL := all
.PHONY: all bundle demo test sanitize lint clean FORCE
.DELETE_ON_ERROR:
ifneq ($(V),1)
.SILENT:
endif

all: $(BUILD)/espalier $(PLUGIN)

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

$(BUILD)/core.a: $(OBJECTS)
$(BUILD)/support.a: $(TEST_SUPPORT)
$(BUILD)/core.a $(BUILD)/support.a: $(BUILD)/link.settings
	@rm -f $@
	@$(AR) qcsT $@ $(filter %.o,$^)

$(BUILD)/espalier: $(PROGRAM_OBJECTS) $(BUILD)/core.a
	@echo "link $@"
	$(CC) $(CFLAGS) $^ $(LIBRARIES) -o $@

$(TESTS): %: %.o $(BUILD)/support.a $(BUILD)/core.a
	$(CC) $(CFLAGS) $(filter %.o,$^) $(filter %.a,$^) $(LIBRARIES) -lcmocka -o $@

test: $(BUILD)/espalier $(TESTS)
	@failed=; for test in $(TESTS); do ESPALIER=$(BUILD)/espalier $$test || failed="$$failed $$test"; done; \
	if [ -n "$$failed" ]; then echo "Failed:$$failed" >&2; exit 1; fi

bundle: all
	@scripts/bundle.sh $(BUILD) espalier-$(VERSION)-$(shell uname -m)

demo: $(BUILD)/espalier $(if $(wildcard /dev/nvidiactl),$(PLUGIN))
	@scripts/demo.sh $(BUILD)

sanitize: export LSAN_OPTIONS := suppressions=$(CURDIR)/tests/leaks.supp:print_suppressions=0
sanitize: export UBSAN_OPTIONS := print_stacktrace=1
sanitize:
	@$(MAKE) test BUILD=$(BUILD)-sanitize \
		CFLAGS='-O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all'

ifneq ($(filter lint,$(GOALS)),)
include scripts/lint.mk
endif

clean:
	rm -rf $(BUILD) $(BUILD)-sanitize

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
