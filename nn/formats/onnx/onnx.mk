# ONNX export. Only the program links these, so the inference library needs no protobuf.
GENERATED := $(BUILD)/generated
ONNX_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard nn/formats/onnx/*.c)) $(GENERATED)/onnx.pb-c.o
ONNX_HEADER_USERS := nn/formats/onnx/writer.c tests/support/onnx_runner.c tests/support/onnx_operators.c tests/test_export.c
ONNX_TARGETS := $(ONNX_HEADER_USERS:%.c=$(BUILD)/%.o) $(ONNX_HEADER_USERS:%=tidy/%)
LIBRARIES += $(shell $(PKG_CONFIG) --libs libprotobuf-c 2>/dev/null)

$(ONNX_TARGETS): $(GENERATED)/onnx.pb-c.h
$(ONNX_TARGETS): private PREPROCESS += -isystem $(GENERATED)

# A pattern rule, because it makes both files in one run.
$(GENERATED)/%.pb-c.c $(GENERATED)/%.pb-c.h: nn/formats/onnx/%.proto
	@mkdir -p $(@D)
	protoc-c --proto_path=$(<D) --c_out=$(@D) $(<F)

$(GENERATED)/onnx.pb-c.o: $(GENERATED)/onnx.pb-c.c
	@echo "compile $<"
	$(COMPILE) -c $< -o $@
