VERSION := 0.1.0
BUILD ?= build
DNNL ?= 1
CFLAGS ?= -O2 -g
MAKEFLAGS += -j$(shell nproc)

MODULES := jansson libxml-2.0 libpng libjpeg libexif libwebp libtiff-4 stb yaml-0.1 libzip pangocairo openblas zlib
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Werror
PREPROCESS := -std=c11 -D_GNU_SOURCE -DESPALIER_VERSION='"$(VERSION)"' -I. \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(MODULES)))
COMPILE = $(CC) $(PREPROCESS) $(WARNINGS) -fopenmp -fno-math-errno -fno-trapping-math $(CFLAGS) -MMD -MP
LIBRARIES := -Wl,--as-needed $(shell pkg-config --libs $(MODULES)) -fopenmp -lm

include nn/backend/cpu/cpu.mk

SOURCES := $(wildcard base/*.c data/*.c data/*/*.c nn/*.c nn/graph/*.c nn/ops/*.c nn/blocks/*.c nn/passes/*.c \
	nn/formats/*.c nn/backend/*.c nn/backend/reference/*.c infer/*.c prune/*.c train/*.c jobs/*.c jobs/*/*.c)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(CPU_OBJECTS)
TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/test_*.c))
TEST_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/support/*.c))

.DEFAULT_GOAL := all
.PHONY: all test clean
.SECONDARY:

all: $(BUILD)/espalier

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(BUILD)/core.a: $(OBJECTS)
	@rm -f $@
	@$(AR) qcsT $@ $^

$(BUILD)/support.a: $(TEST_SUPPORT)
	@rm -f $@
	@$(AR) qcsT $@ $^

$(BUILD)/espalier: $(patsubst %.c,$(BUILD)/%.o,$(wildcard cli/*.c)) $(BUILD)/core.a
	$(CC) $(CFLAGS) $^ $(LIBRARIES) -o $@

$(BUILD)/tests/test_%: $(BUILD)/tests/test_%.o $(BUILD)/support.a $(BUILD)/core.a
	$(CC) $(CFLAGS) $^ $(LIBRARIES) -lcmocka -o $@

test: all $(TESTS)
	@for test in $(TESTS); do ESPALIER=$(BUILD)/espalier $$test || exit 1; done

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
