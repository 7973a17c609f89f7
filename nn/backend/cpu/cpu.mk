# Each file in kernels/ is compiled once for each instruction set; device.c chooses among them at start-up.
CPU_SOURCES := $(filter-out %/dnnl.c %/no_dnnl.c,$(wildcard nn/backend/cpu/*.c))
KERNEL_SOURCES := $(wildcard nn/backend/cpu/kernels/*.c)

ifneq ($(filter x86_64-%,$(shell $(CC) -dumpmachine)),)
INSTRUCTION_SETS := avx512bf16 avx512 avx2 baseline
else
INSTRUCTION_SETS := baseline
DNNL := 0
endif

FLAGS_avx2 := -mavx2 -mfma
FLAGS_avx512 := $(FLAGS_avx2) -mavx512f -mavx512bw -mavx512dq -mavx512vl
FLAGS_avx512bf16 := $(FLAGS_avx512) -mavx512bf16 -mavx512vnni

# GCC orders instructions before allocating registers only if asked. It then interleaves the rows of a group.
ifeq ($(findstring clang,$(shell $(CC) --version))$(findstring -fsanitize,$(CFLAGS)),)
$(BUILD)/nn/backend/cpu/kernels/normalize.%.o: SCHEDULING := -fschedule-insns -fsched-pressure
endif

ifeq ($(DNNL),0)
CPU_SOURCES += nn/backend/cpu/no_dnnl.c
else
CPU_SOURCES += nn/backend/cpu/dnnl.c
LIBRARIES += -ldnnl
endif

CPU_OBJECTS := $(CPU_SOURCES:%.c=$(BUILD)/%.o) \
	$(foreach set,$(INSTRUCTION_SETS),$(KERNEL_SOURCES:%.c=$(BUILD)/%.$(set).o))

define KERNEL_RULE
$$(BUILD)/%.$(1).o: %.c nn/backend/cpu/cpu.mk
	@mkdir -p $$(@D)
	@echo "compile $$< for $(1)"
	@$$(COMPILE) $$(FLAGS_$(1)) $$(SCHEDULING) -ffp-contract=fast -DKERNEL_SUFFIX=$(1) -c $$< -o $$@
endef
$(foreach set,$(INSTRUCTION_SETS),$(eval $(call KERNEL_RULE,$(set))))
