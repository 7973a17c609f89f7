# make fuzz, fuzz-short and test-threads. Each compiles only a part of the program, and ignores OpenMP's pragmas.
FUZZ_TARGETS ?= cfg labels pickle safetensors darknet
FUZZ_SECONDS ?= 60
FUZZ := $(BUILD)/fuzz
FUZZ_CC = clang -O1 -gline-tables-only -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
MODEL_SOURCES := $(wildcard base/*.c nn/graph/*.c nn/ops/*.c nn/blocks/*.c) nn/model.c nn/passes/differentiate.c \
	tests/support/scratch.c tests/support/small_model.c
IMAGE_SOURCES := $(wildcard data/codecs/*.c) $(addprefix data/,codec.c image.c guard.c resize.c)
FUZZ_SOURCES := $(sort $(MODEL_SOURCES) $(IMAGE_SOURCES) $(wildcard nn/formats/*.c data/*.c data/readers/*.c) \
	nn/transfer.c tests/support/torch_writer.c tests/support/yolov5_network.c)

.PHONY: fuzz fuzz-short test-threads $(FUZZ_TARGETS:%=fuzz/%) $(FUZZ_TARGETS:%=fuzz-short/%)

# On x86, clang 14 has half-precision numbers only under another name.
$(FUZZ)/nn/graph/tensor.o: FUZZ_CC += $(if $(filter x86_64,$(shell uname -m)),-D_Float16=__fp16 -mf16c)

$(FUZZ)/%.o: %.c
	@mkdir -p $(@D)
	@echo "compile $<"
	$(FUZZ_CC) -fsanitize=fuzzer-no-link $(PREPROCESS) -MMD -MP -c $< -o $@

$(FUZZ)/parsers.a: $(FUZZ_SOURCES:%.c=$(FUZZ)/%.o)

$(FUZZ_TARGETS:%=$(FUZZ)/%): $(FUZZ)/%: $(FUZZ)/tests/fuzz/%.o $(FUZZ)/tests/fuzz/harness.o $(FUZZ)/parsers.a
	$(FUZZ_CC) -fsanitize=fuzzer $^ $(LIBRARIES:-fopenmp=-lgomp) -o $@

fuzz: $(FUZZ_TARGETS:%=fuzz/%)
$(FUZZ_TARGETS:%=fuzz/%): fuzz/%: $(FUZZ)/%
	tests/fuzz/run.sh $< $<-corpus -max_total_time=$(FUZZ_SECONDS)

fuzz-short: $(FUZZ_TARGETS:%=fuzz-short/%)
$(FUZZ_TARGETS:%=fuzz-short/%): fuzz-short/%: $(FUZZ)/%
	rm -rf $<-short
	tests/fuzz/run.sh $< $<-short -seed=1 -runs=20000 -reload=0

THREADS := $(BUILD)/threads
THREADS_CC = $(CC) -O1 -g1 -fsanitize=thread -ffunction-sections -Wl,--gc-sections
THREADS_TESTS := $(THREADS)/tests/test_loader $(THREADS)/tests/test_photo_feed
THREADS_SOURCES := $(MODEL_SOURCES) $(IMAGE_SOURCES) $(addprefix data/,loader.c image_cache.c augment.c stretch.c split.c) \
	$(wildcard infer/photo*.c) infer/letterbox.c

$(THREADS)/%.o: %.c
	@mkdir -p $(@D)
	@echo "compile $<"
	$(THREADS_CC) $(PREPROCESS) -MMD -MP -c $< -o $@

$(THREADS)/loader.a: $(THREADS_SOURCES:%.c=$(THREADS)/%.o)

$(THREADS_TESTS): %: %.o $(THREADS)/loader.a
	$(THREADS_CC) $^ $(LIBRARIES) -lcmocka -o $@

test-threads: $(THREADS_TESTS)
	@scripts/run_tests.sh $^

$(FUZZ)/parsers.a $(THREADS)/loader.a:
	@rm -f $@
	@$(AR) qcsT $@ $^
