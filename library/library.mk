# libespalier is one object: library/, and whatever that reaches in the core, with every name but espalier_* made local.
# It leaves out oneDNN, which allocates in every call, and so runs the convolutions that `make DNNL=0` does.
LIBRARY_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard library/*.c) nn/backend/cpu/no_dnnl.c)
LIBRARY_NEEDS := $(shell $(PKG_CONFIG) --libs jansson libzip openblas zlib 2>/dev/null) -fopenmp -lm \
	$(OPENBLAS_FOLDER:%=-Wl,-rpath,%)
OBJCOPY ?= $(shell $(CC) -print-prog-name=objcopy)

# The library's calls of these go to ledger.c and scope.c. The program that links it is not affected.
LIBRARY_WRAPS := malloc calloc realloc reallocarray free GOMP_parallel

all: $(BUILD)/libespalier.a $(BUILD)/libespalier.so.0

$(LIBRARY_OBJECTS): $(BUILD)/compile.settings

$(BUILD)/libespalier.o: $(LIBRARY_OBJECTS) $(BUILD)/core.a library/library.mk
	$(CC) -r -nostdlib $(LIBRARY_WRAPS:%=-Wl,--wrap=%) $(filter %.o,$^) $(BUILD)/core.a -o $@
	$(OBJCOPY) --wildcard --keep-global-symbol='espalier_*' $@

$(BUILD)/libespalier.a: $(BUILD)/libespalier.o
	@rm -f $@
	$(AR) rcs $@ $<

# With --no-undefined, the link fails if the library comes to need a codec, drawing, XML or video.
# It cannot be unloaded, since OpenMP's threads outlive the last call.
$(BUILD)/libespalier.so.0: $(BUILD)/libespalier.o
	@echo "link $@"
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(@F),-z,nodelete,--no-undefined,--as-needed $< $(LIBRARY_NEEDS) -o $@
	@ln -sf $(@F) $(@D)/libespalier.so

$(BUILD)/examples/detect: examples/detect.c include/espalier.h $(BUILD)/libespalier.so.0
	@mkdir -p $(@D)
	$(CC) -std=c99 -pedantic $(WARNINGS) $(CFLAGS) -Iinclude $< -L$(BUILD) -lespalier -Wl,-rpath,'$$ORIGIN/..' -o $@

$(BUILD)/time_library: $(BUILD)/scripts/time_library.o $(BUILD)/libespalier.a $(BUILD)/core.a
	$(CC) $(CFLAGS) $^ $(LIBRARY_NEEDS) -o $@

$(BUILD)/tests/test_library $(BUILD)/tests/test_library_host: $(BUILD)/libespalier.a
$(BUILD)/tests/test_library: $(BUILD)/examples/detect
$(BUILD)/tests/test_library_host: private LIBRARIES += -Wl,--wrap=malloc,--wrap=calloc,--wrap=reallocarray
